# For searching a large space.
name: quick
min_warmup_s: 0.02
max_warmup_s: 0.2
min_measure_s: 0.03
max_measure_s: 0.25
precision: 0.02
energy_s: 1.5
