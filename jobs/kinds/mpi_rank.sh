# mpirun starts each rank through this. A rank's own output goes to mpirun, but these notes go to its pod's log.
note() { echo "Rank $OMPI_COMM_WORLD_RANK $1" >>/proc/1/fd/1; } 2>/dev/null

note "starts in this pod."
trap : HUP INT TERM USR1 USR2 ALRM # mpirun signals the rank too, which decides what to do
export PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}${0%/*}"
exec 9>&2 2>/dev/null # or this shell would print "Terminated" for each rank that mpirun ends
(exec "$@" 2>&9 9>&-)
code=$?
# Open MPI 5 sometimes ends without saying which rank failed.
case $code in 0 | 143) ;; *) note "exited with code $code." ;; esac
exit $code
