# skypilot_barrier.pl SECONDS: waits until every node of a task runs this, and prints their addresses in rank order.
# With 0 it waits for ever. It needs only perl-base, which every Debian and Ubuntu image has.
use strict;
use warnings;
use IO::Select;
use IO::Socket::IP;

my ($host, $port) = split /:/, $ENV{JOBDECK_BARRIER};
my ($rank, $count) = @ENV{qw(JOBDECK_INDEX SKYPILOT_NUM_NODES)};
my $attempt = "$ENV{JOBDECK_JOB_ID}-$ENV{JOBDECK_ATTEMPT}";
my %waiting;    # at the first node: each other's connection and address, by its rank

# Each of the others sends one line: the attempt, its rank, its own address, and the first node's.
sub gather {
    my %listen = (LocalPort => $port, Listen => 1024, ReuseAddr => 1);
    my $server = $host eq '127.0.0.1' ? IO::Socket::IP->new(%listen, LocalHost => $host)
      : IO::Socket::IP->new(%listen, LocalHost => '::', V6Only => 0) || IO::Socket::IP->new(%listen, LocalHost => '0.0.0.0');
    $server or die "Cannot listen on port $port: $@\n";
    my ($sockets, $own) = IO::Select->new($server);
    while (keys %waiting < $count - 1) {
        for my $socket ($sockets->can_read) {
            if ($socket == $server) { $sockets->add($server->accept // ()); next }
            $sockets->remove($socket);
            sysread $socket, my $line, 200 or next;
            my ($other, $address, $first) = $line =~ /^\Q$attempt\E ([1-9]\d*) ([\da-f.:]+) ([\da-f.:]+)\n/ or next;
            ($waiting{$other}, $own) = ([$socket, $address], $first) if $other < $count;
        }
    }
    close $server;    # before anyone can go on to the next barrier
    my @addresses = ($own, map { $waiting{$_}[1] } 1 .. $count - 1);
    print { $_->[0] } "@addresses\n" for values %waiting;
    return @addresses;
}

sub join_the_first {
    while (1) {
        if (my $socket = IO::Socket::IP->new(PeerHost => $host, PeerPort => $port, Timeout => 5)) {
            print $socket "$attempt $rank ", $socket->sockhost, ' ', $socket->peerhost, "\n";
            my @addresses = split ' ', <$socket> // '';
            return @addresses if @addresses == $count && $addresses[0] ne $attempt;    # a local port can reach itself
        }
        select undef, undef, undef, 0.5;
    }
}

$SIG{PIPE} = 'IGNORE';
$SIG{ALRM} = sub {
    print 'No answer from node ', $rank ? 0 : (grep { !$waiting{$_} } 1 .. $count - 1)[0], "\n";
    exit 1;
};
alarm $ARGV[0];
print "$_\n" for $rank ? join_the_first() : gather();
