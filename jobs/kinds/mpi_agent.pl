# What sshd and ssh are to mpirun, for pods that have no keys and whose user may have no name.
# It needs only perl-base, which every Debian and Ubuntu image has.
#
#   mpi_agent.pl PORT serve                                     runs the commands that come with the attempt's token
#   mpi_agent.pl PORT run HOST COMMAND...                       sends one, as mpirun's remote shell
#   mpi_agent.pl PORT launch HOSTFILE HOSTS SECONDS COMMAND...  waits for all the workers, then becomes the command
use strict;
use warnings;
use IO::Select;
use IO::Socket::IP;

my ($port, $task, @arguments) = @ARGV;
my $token = $ENV{JOBDECK_MPI_TOKEN} or die "JOBDECK_MPI_TOKEN is not set.\n";
$| = 1;

sub serve {
    my %listen = (LocalPort => $port, Listen => 128, ReuseAddr => 1);
    my $server = IO::Socket::IP->new(%listen, LocalHost => '::', V6Only => 0)
      || IO::Socket::IP->new(%listen, LocalHost => '0.0.0.0')
      || die "Cannot listen on port $port: $@\n";
    $SIG{CHLD} = 'IGNORE';
    print "Waiting for mpirun. What the ranks print is in the head's log.\n";
    until (ran_out_of_memory()) {
        IO::Select->new($server)->can_read(0.2) or next;
        my $client = $server->accept or next;
        next if fork // 1;
        close $server;
        answer($client);
        exit;
    }
    exit 137;
}

# With cgroup v1 the kernel kills only a rank. Its pod must end too, as it does with v2, to show why.
sub ran_out_of_memory {
    open my $file, '<', '/sys/fs/cgroup/memory/memory.oom_control' or return 0;
    return scalar grep { /^oom_kill [1-9]/ } <$file>;
}

# A request is the token, a command and a NUL. The answer is the command's exit code.
sub answer {
    my ($client) = @_;
    alarm 30;
    read $client, my $given, length $token;
    # Unlike with `eq`, the time that this takes does not tell how much of the token was right.
    return if unpack '%32C*', ($given // '') ^ $token;
    my $command = do { local $/ = "\0"; <$client> } // '';
    $command =~ s/\0\z// or return;
    alarm 0;
    $SIG{CHLD} = 'DEFAULT';
    system '/bin/sh', '-c', $command;
    print {$client} $? & 127 ? 128 + ($? & 127) : $? >> 8, "\n";
}

sub connect_to {
    my ($host, $deadline) = @_;
    while (1) {
        my $socket = IO::Socket::IP->new(PeerHost => $host, PeerPort => $port, Timeout => 5);
        return $socket if $socket || time > $deadline;
        select undef, undef, undef, 0.5;
    }
}

sub run {
    my ($host, @command) = @_;
    my $socket = connect_to($host, time + 30) or die "No answer from $host.\n";
    print {$socket} "$token@command\0";
    my $exit_code = <$socket> // die "$host refused the command, or has ended.\n";
    exit $exit_code;
}

sub launch {
    my ($hostfile, $hosts, $seconds, @command) = @_;
    my $deadline = time + $seconds;
    for my $host ($hosts =~ /^(\S+)/mg) {
        next if connect_to($host, $deadline);
        open my $last_words, '>', $ENV{JOBDECK_TERMINATION_LOG} or die "$!\n";
        print {$_} "No answer from $host\n" for $last_words, *STDOUT;
        exit 1;
    }
    open my $file, '>', $hostfile or die "Cannot write $hostfile: $!\n";
    print {$file} $hosts || "localhost\n";
    close $file;
    exec @command or die "$!\n";
}

my %tasks = (serve => \&serve, run => \&run, launch => \&launch);
$tasks{$task}->(@arguments);
