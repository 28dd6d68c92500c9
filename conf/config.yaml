defaults:
  - _self_
  - kernel: tiled_gemm
  - timing: default
  - executor: local
  - experiment: null

dtype: null          # fp64 fp32 tf32 fp16 bf16 fp8 int32 int8; by default the kernel's first
size: null           # 4096, 4k, 3000x1000x2000 or a table, FILE.csv; by default the operation's, or the files'
cpu_size: null       # an experiment's size on the CPU device
inputs: {}           # inputs.NAME: uniform(0,100), normal(0,1), constant(1), FILE.py:FUNCTION or a file
read: null           # how text is read, where it is in doubt: read.a.header=true; index, decimal, delimiter, skip
seed: 0
baseline: null       # a kernel to time side by side with each trial
tolerance: null      # in place of every output's bound: exact, or tolerance.rtol=1e-3 tolerance.atol=1e-5
figures: null        # FILE.py:FUNCTION, for figures of an experiment's own
grids: [{}]          # an experiment that is not one grid lists several, each like hydra.sweeper.params

warmup: null         # exact counts of runs; unset, `timing` decides
iterations: null
cache: cold          # or warm
energy: false
objective: null      # energy ranks and tunes by joules; by default time
sanitize: null       # true also runs each trial under compute-sanitizer
timeout: 300         # seconds for one trial
trace:
  period_ms: 20      # of nvml.csv; 0 samples only where the phase changes
  tail_s: 0          # idle time to trace after each trial

compiler: null       # nvrtc compiles several times faster; by default nvcc
device: auto         # cuda, cpu, or auto: the CPU only where no NVIDIA driver is installed
gpus: null           # 0,1 or all; by default the first
out: null            # a new folder under outputs/; an earlier sweep's folder continues it
retry: false         # when continuing, also run again what failed or was skipped
save_outputs: false
tracking:
  uri: null          # MLFLOW_TRACKING_URI, else SQLite at outputs/mlflow.db; none sends nothing
  experiment: null   # MLflow's; by default the experiment's name, else "kernels"
