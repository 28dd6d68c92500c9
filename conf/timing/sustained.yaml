# For the speed that holds once power and clocks have settled.
name: sustained
min_warmup_s: 3
max_warmup_s: 6
min_measure_s: 3
max_measure_s: 8
precision: 0.0025
energy_s: 5
