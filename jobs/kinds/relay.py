"""Gets a progress bar past the container runtime, which holds a line back until it ends.

The relay passes a command's output on. While a line is being redrawn, it breaks that line once a second with a mark,
and `logs.parser` joins the parts again. It is written twice, since an image may have Perl or Python and not both.
"""

MORE = "[jobdeck:more]"

_PERL = r"""binmode STDIN; binmode STDOUT; $| = 1; vec($input, 0, 1) = 1;
while (1) {
  if (select($ready = $input, undef, undef, $due ? 0.1 : undef)) {
    sysread(STDIN, $_, 2**20) or exit;
    print;
    exit if index($_, "LAST\n") >= 0;
    $start = rindex($_, "\n") + 1;
    $due = $is_bar = index($_, "\r", $start) >= 0 || ($is_bar && !$start);
  }
  if ($due && time != $second) { print "MORE\n"; ($due, $second) = (0, time) }
}"""
_PYTHON = r"""import os, select, sys, time
due = is_bar = second = 0
while True:
  if select.select([0], [], [], 0.1 if due else None)[0]:
    data = os.read(0, 2**20)
    sys.stdout.buffer.write(data)
    if not data or b"LAST\n" in data: break
    _, ended, line = data.rpartition(b"\n")
    due = is_bar = b"\r" in line or (is_bar and not ended)
  if due and int(time.time()) != second:
    sys.stdout.buffer.write(b"MORE\n")
    due, second = False, int(time.time())
  sys.stdout.buffer.flush()"""


def start(last_line: str) -> str:
    """Shell lines, after which what is written to descriptor 3 is relayed. Process $relay ends after `last_line`."""
    perl, python = (each.replace("MORE", MORE).replace("LAST", last_line) for each in (_PERL, _PYTHON))
    return f"""exec 3>&1
relay=
pipe=/dev/shm/.jobdeck-$$
if {{ command -v perl || command -v python3; }} >/dev/null && mkfifo $pipe 2>/dev/null; then
  # Should it be killed, cat takes over, so that the command never loses its reader.
  (trap '' TERM; perl -e '{perl}' <&4 || python3 -ISc '{python}' <&4; cat <&4 &) 4<$pipe 2>/dev/null &
  relay=$!
  exec 3>$pipe
  rm $pipe
fi"""
