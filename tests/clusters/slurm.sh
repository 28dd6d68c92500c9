# A one-node Slurm. The sweep's command is killed, a shard is queued again, and the same command finishes.
. "$(dirname "$0")/loopback.sh"
mungekey --create --keyfile /mnt/key
munged --force --key-file /mnt/key --socket /mnt/munge --pid-file /mnt/munge.pid --log-file /mnt/munge.log --seed-file /mnt/seed
export SLURM_CONF=/mnt/slurm.conf
cat >$SLURM_CONF <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthInfo=socket=/mnt/munge,cred_expire=5
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1
SlurmdParameters=config_overrides
KillWait=2
MpiDefault=none
StateSaveLocation=/mnt/state
SlurmdSpoolDir=/mnt/spool
SlurmctldPidFile=/mnt/slurmctld.pid
SlurmdPidFile=/mnt/slurmd.pid
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=main Nodes=localhost Default=YES State=UP
END
slurmctld -D >slurmctld.log 2>&1 &
slurmd -D >slurmd.log 2>&1 &
until_ "sinfo -h 2>/dev/null | grep -q idle"

touch wait
python -m pipeline "$@" 2>&1 &
until_ '[ "$(finished)" -ge 2 ]'
kill -KILL $!
python -m pipeline "$@" 2>&1 &
shard=$(squeue -h -o %i | head -1)
scontrol requeue "$shard"
until_ "scontrol show job $shard | grep -o Restarts=1"
until_ "squeue -h -j $shard -t pending | grep -q ."
scontrol update "jobid=$shard" StartTime=now
rm wait
wait $!
