name: default
min_warmup_s: 0.2
max_warmup_s: 1.5
min_measure_s: 0.3
max_measure_s: 2
precision: 0.005     # sampling stops when the median's 95% interval is within this share of it
energy_s: 2
