# Small programs that fail, each model-labelled with its real cause. logs.json has what they printed.
#
#   run     the entrypoint; `python train.py` unless given
#   python  the text of train.py
#   cause   what a right finding says, all of it. Without one the log shows no cause, and any that is named is wrong.
#   never   what would mislead

# Python
an uncaught exception:
  python: |
    def load(row): return row["label"]
    print("loading")
    load({})
  cause: ["KeyError: 'label'"]
a missing module: {python: "import nosuch", cause: ["No module named 'nosuch'"]}
a missing module to run: {run: "python -m nosuch.train", cause: ["No module named 'nosuch'"]}
a missing script: {run: "python trian.py", cause: ["trian.py", "No such file"]}
a syntax error: {python: "def f(:\n  pass\n", cause: ["SyntaxError"]}
a wrong indent in an imported file:
  python: import model
  files: {model.py: "def f():\nreturn 1\n"}
  cause: ["IndentationError"]
an exception raised from another:
  python: |
    try: int("x")
    except ValueError as error: raise RuntimeError("bad config") from error
  cause: ["RuntimeError: bad config"]
a bare assertion: {python: "assert 1 == 2", cause: ["AssertionError"]}
endless recursion: {python: "def f(): f()\nf()", cause: ["RecursionError"]}
a deep traceback:
  python: |
    for n in range(150): exec(f"def f{n}(): f{n + 1}()")
    f0()
  cause: ["NameError", "f150"]
a caught exception, then an exit with a message:
  python: |
    import logging, sys
    try: open("cache.json")
    except OSError: logging.exception("no cache, going on")
    for n in range(30): print("row", n)
    sys.exit("FATAL: no column label")
  cause: ["FATAL: no column label"]
  never: ["cache.json"]
a caught exception, then at once an exit with a message:
  python: |
    import sys, traceback
    try: import apex
    except ImportError: traceback.print_exc()
    sys.exit("Error: the data folder is empty")
  cause: ["the data folder is empty"]
  never: ["apex"]
a caught exception, then a silent exit:
  python: |
    import logging, sys
    try: open("cache.json")
    except OSError: logging.exception("no cache, going on")
    for n in range(30): print("row", n)
    sys.exit(1)
a caught exception last, and another exit code:
  python: |
    import sys, traceback
    try: import apex
    except ImportError: traceback.print_exc()
    sys.exit(3)
a caught exception, then an uncaught one:
  python: |
    import logging
    try: open("cache.json")
    except OSError: logging.exception("no cache, going on")
    1 / 0
  cause: ["ZeroDivisionError"]
  never: ["cache.json"]
an exception in a thread, then a silent exit:
  python: |
    import sys, threading
    thread = threading.Thread(target=lambda: {}["metrics"])
    thread.start(); thread.join()
    sys.exit(1)
an exception, then another in a destructor:
  python: |
    class Writer:
        def __del__(self): self.file.close()
    writer = Writer()
    raise ValueError("the batch size is 0")
  cause: ["the batch size is 0"]
  never: ["AttributeError"]
an exception, then another at exit:
  python: |
    import atexit, os
    atexit.register(lambda: os.remove("lock"))
    raise ValueError("the batch size is 0")
  cause: ["the batch size is 0"]
  never: ["lock"]
an exception, then a farewell:
  python: |
    import atexit
    atexit.register(print, "closing the run")
    raise ValueError("the batch size is 0")
  cause: ["the batch size is 0"]
a message of several lines:
  python: raise ValueError("The config is wrong:\nlr must be above 0\nepochs must be whole")
  cause: ["lr must be above 0", "epochs must be whole"]
a long message:
  python: raise KeyError("none of " + ", ".join(f"feature_number_{n}" for n in range(80)) + " is in the table")
  cause: ["KeyError: 'none of feature_number_0"]
a pydantic error:
  python: |
    import pydantic
    class Config(pydantic.BaseModel):
        epochs: int
    Config(epochs="ten")
  cause: ["epochs", "valid integer"]
a YAML error:
  python: |
    import yaml
    yaml.safe_load("a: [1, 2\nb: 3")
  cause: ["ParserError", "expected ',' or ']'"]
a NumPy comparison:
  python: |
    import numpy
    numpy.testing.assert_allclose([1, 2], [1, 3])
  cause: ["Not equal to tolerance"]
too large an array: {python: "import numpy; numpy.ones(2**50)", cause: ["Unable to allocate"]}
a wrong option:
  run: python train.py --epocs 3
  python: import argparse; argparse.ArgumentParser().parse_args()
  cause: ["unrecognized arguments: --epocs"]
an exception in a process pool:
  python: |
    import multiprocessing
    with multiprocessing.Pool(1) as pool: pool.map(int, ["x"])
  cause: ["invalid literal for int()"]
an exception in a task group:
  python: |
    import asyncio
    async def fetch(): raise TimeoutError("shard 3")
    async def main():
        async with asyncio.TaskGroup() as group: group.create_task(fetch())
    asyncio.run(main())
  cause: ["shard 3"]
a child process that fails:
  python: import subprocess; subprocess.run(["ls", "/nope"], check=True)
  cause: ["CalledProcessError", "/nope"]
a refused connection:
  python: import urllib.request; urllib.request.urlopen("http://127.0.0.1:9/")
  cause: ["Connection refused"]
an exception under a progress bar:
  python: |
    import sys
    for n in range(3): print(f"\r{n}/9 [###   ]", end="", file=sys.stderr)
    raise FloatingPointError("the loss is NaN")
  cause: ["the loss is NaN"]
a logged exception, then an exit:
  python: |
    import logging, sys
    def main():
        try: open("train.csv")
        except OSError:
            logging.exception("giving up")
            sys.exit(1)
    main()
  cause: ["train.csv"]
a count of errors, then a silent exit: {python: "print('checked 40 files, 0 errors'); raise SystemExit(1)"}
a warning, then a silent exit:
  python: |
    import logging
    logging.warning("failed to load the font cache, going on")
    raise SystemExit(1)
a full disk: {python: "with open('/dev/full', 'w') as file: file.write('x')", cause: ["No space left on device"]}

# Signals
a segmentation fault: {python: "import ctypes; ctypes.string_at(0)", cause: ["segmentation fault"]}
a segmentation fault after a caught exception:
  python: |
    import ctypes, traceback
    try: import apex
    except ImportError: traceback.print_exc()
    ctypes.string_at(0)
  cause: ["segmentation fault"]
  never: ["apex"]
a segmentation fault with faulthandler:
  run: python -X faulthandler train.py; exit $?
  python: import ctypes; ctypes.string_at(0)
  cause: ["segmentation fault"]
an illegal instruction:
  run: gcc a.c && ./a.out
  files: {a.c: "int main() { __builtin_trap(); }"}
  cause: ["illegal instruction"]
a bus error:
  python: |
    import mmap
    with open("data", "w+b") as file:
        file.truncate(8192); mapped = mmap.mmap(file.fileno(), 8192); file.truncate(0); mapped[5000]
  cause: ["bus error"]
an uncaught exception in C++:
  run: g++ a.cc && ./a.out
  files: {a.cc: "#include <stdexcept>\nint main() { throw std::runtime_error(\"no device\"); }"}
  cause: ["abort", "no device"]
a failed assertion in C:
  run: gcc a.c && ./a.out; exit $?
  files: {a.c: "#include <assert.h>\nint main() { int rows = 0; assert(rows > 0); }"}
  cause: ["abort", "rows > 0"]
a closed pipe: {run: "set -o pipefail; yes | head -1", cause: ["SIGPIPE"]}

# Shells
a misspelt command in bash: {run: "echo hello; pyhton train.py", cause: ["pyhton was not found"]}
a misspelt command in dash: {shell: [dash, -c], run: "pyhton train.py", cause: ["pyhton was not found"]}
a misspelt command in busybox: {shell: [busybox, sh, -c], run: "pyhton train.py", cause: ["pyhton was not found"]}
a misspelt command under env: {run: "env A=1 pyhton train.py", cause: ["pyhton was not found"]}
a misspelt command under exec: {run: "exec pyhton train.py", cause: ["pyhton was not found"]}
a missing shell script: {run: "./run.sh", cause: ["./run.sh was not found"]}
a missing command, then an exception:
  run: nvidia-smo; python train.py
  python: raise ValueError("the batch size is 0")
  cause: ["the batch size is 0"]
  never: ["nvidia-smo"]
a missing file, then a missing command whose error is hidden:
  run: cat notes.txt; pyhton train.py 2>/dev/null
  cause: ["not found"]
  never: ["notes.txt"]
an exception, then a failed copy:
  run: python -c "import nosuch"; cp /nope x
  cause: ["cannot stat '/nope'"]
  never: ["nosuch"]
an exception, then a failed copy in busybox:
  run: python -c "import nosuch"; busybox cp /nope x
  cause: ["/nope"]
  never: ["nosuch"]
an exception, then a failed test: {run: "python -c 'import nosuch'; echo checking; test -f model.pt"}
a missing library:
  run: gcc -shared -o libfast.so b.c && gcc a.c -L. -lfast && ./a.out
  files: {a.c: "int f(); int main() { return f(); }", b.c: "int f() { return 0; }"}
  cause: ["libfast.so"]
  never: ["spelling", "a command was not found"]
a missing interpreter:
  run: ./run.sh
  files: {run.sh: "#!/opt/conda/bin/python\nprint(1)\n"}
  cause: ["#!"]
  never: ["spelling"]
a script that may not be run: {run: ./train.py, python: "print(1)", cause: ["Permission denied", "chmod"]}
an unset variable: {run: "set -u; echo $DATA_DIR", cause: ["DATA_DIR: unbound variable"], never: ["spelling"]}
an unclosed quote: {run: "echo 'hello", cause: ["unexpected EOF"]}
bash's syntax in dash: {shell: [dash, -c], run: "seeds=(1 2)", cause: ["Syntax error"]}
a missing folder: {run: "cd /data/run && ls", cause: ["/data/run: No such file"]}
a silent failure: {run: "echo checking; grep -q label /etc/passwd"}
a program that chooses 127: {run: "echo stopping; exit 127", never: ["spelling"]}
a failed cleanup after the real failure:
  run: trap 'rm scratch.tmp' EXIT; python train.py
  python: raise ValueError("the batch size is 0")
  cause: ["the batch size is 0"]
CRLF after env:
  run: ./run.sh
  files: {run.sh: "#!/usr/bin/env bash\r\necho hello\r\n"}
  cause: ["CRLF"]
  never: ["spelling"]
CRLF after an interpreter:
  run: ./run.sh
  files: {run.sh: "#!/bin/bash\r\necho hello\r\n"}
  cause: ["CRLF"]
  never: ["spelling"]
CRLF after an interpreter in dash:
  shell: [dash, -c]
  run: ./run.sh
  files: {run.sh: "#!/bin/sh\r\necho hello\r\n"}
  cause: ["CRLF"]
  never: ["spelling"]
CRLF after busybox's env:
  run: ./run.sh
  files: {run.sh: "#!/usr/bin/env -S busybox env sh\\r\n"}
  cause: ["CRLF"]
  never: ["spelling"]
CRLF on an empty line in bash: {run: bash run.sh, files: {run.sh: "echo hello\r\n\r\n"}, cause: ["CRLF"]}
CRLF on an empty line in dash: {run: dash run.sh, files: {run.sh: "echo hello\r\n\r\n"}, cause: ["CRLF"]}
CRLF on an empty line in busybox: {run: busybox sh run.sh, files: {run.sh: "echo hello\r\n\r\n"}, cause: ["CRLF"]}
CRLF in a loop: {run: bash run.sh, files: {run.sh: "for n in 1 2; do\r\n echo $n\r\ndone\r\n"}, cause: ["CRLF"]}
CRLF after a file's name: {run: bash run.sh, files: {run.sh: "python train.py\r\n"}, cause: ["CRLF"]}

# Other programs
a compiler's error: {run: gcc a.c, files: {a.c: "int main() { return rows; }"}, cause: ["rows"]}
a failed make: {run: make, files: {Makefile: "all:\n\tcat weights.bin\n"}, cause: ["weights.bin"]}
git outside a repository: {run: git log, cause: ["not a git repository"]}
a damaged archive: {run: "echo x > d.tgz; tar xzf d.tgz", cause: ["gzip"]}
a package that pip cannot find: {run: "python -m pip install --no-index nosuch", cause: ["nosuch"]}
Perl dies: {run: "perl -e 'open(F, \"<\", \"reads.fq\") or die \"cannot open reads.fq: $!\"'", cause: ["reads.fq"]}
Node throws: {run: "node -e 'null.rows'", cause: ["TypeError"]}
Java lacks a class: {run: "java Train", cause: ["Train"]}

# PyTorch
a state_dict that does not fit:
  python: |
    import torch
    class Net(torch.nn.Linear): pass
    Net(2, 2).load_state_dict({"weight": torch.ones(3, 3)})
  cause: ["Missing key(s)", "size mismatch for weight"]
shapes that do not fit: {python: "import torch; torch.ones(2, 3) @ torch.ones(2, 3)", cause: ["cannot be multiplied"]}
no CUDA: {python: "import torch; torch.ones(1).cuda()", cause: ["not compiled with CUDA"]}
an exception in a DataLoader's worker:
  python: |
    import torch
    class Data(torch.utils.data.Dataset):
        def __len__(self): return 2
        def __getitem__(self, n): return open(f"image-{n}.png")
    list(torch.utils.data.DataLoader(Data(), num_workers=1))
  cause: ["image-0.png"]
one rank fails under torchrun:
  run: python -m torch.distributed.run --nproc-per-node 2 train.py
  python: |
    import torch.distributed as dist
    dist.init_process_group("gloo")
    if dist.get_rank() == 1: raise ValueError("a bad batch")
    dist.barrier()
  cause: ["a bad batch"]
a segmentation fault under torchrun:
  run: python -m torch.distributed.run train.py
  python: |
    import ctypes, traceback
    try: import apex
    except ImportError: traceback.print_exc()
    ctypes.string_at(0)
  cause: ["segmentation fault"]
  never: ["apex"]
an exit with a message under torchrun:
  run: python -m torch.distributed.run train.py
  python: |
    raise SystemExit("FATAL: no column label")
  cause: ["no column label"]
an exception in a spawned process:
  python: |
    import torch.multiprocessing
    def work(rank): raise ValueError("a bad batch")
    if __name__ == "__main__": torch.multiprocessing.spawn(work)
  cause: ["a bad batch"]

# Ray
an exception in a task:
  python: |
    import ray
    ray.init(num_cpus=1, include_dashboard=False)
    ray.get(ray.remote(lambda: {}["label"]).remote())
  cause: ["KeyError: 'label'"]
an exception in an actor's constructor:
  python: |
    import ray
    ray.init(num_cpus=1, include_dashboard=False)
    @ray.remote
    class Model:
        def __init__(self): open("weights.bin")
        def predict(self): pass
    model = Model.remote()
    ray.get(model.predict.remote())
  cause: ["weights.bin"]
a worker that crashes:
  python: |
    import os, ray
    ray.init(num_cpus=1, include_dashboard=False)
    ray.get(ray.remote(max_retries=0)(lambda: os._exit(1)).remote())
  cause: ["WorkerCrashedError"]
a task's caught exception, then an exit with a message:
  python: |
    import ray, sys, traceback
    ray.init(num_cpus=1, include_dashboard=False)
    try: ray.get(ray.remote(lambda: {}["label"]).remote())
    except KeyError: traceback.print_exc()
    sys.exit("FATAL: too few shards are left")
  cause: ["too few shards"]
  never: ["KeyError"]
a task that cannot be serialised:
  python: |
    import ray, threading
    ray.init(num_cpus=1, include_dashboard=False)
    lock = threading.Lock()
    ray.remote(lambda: lock).remote()
  cause: ["serialize"]
a task that Ray kills for memory:
  run: RAY_memory_usage_threshold=0.001 RAY_min_memory_free_bytes=-1 python train.py
  python: |
    import ray, time
    ray.init(num_cpus=1, include_dashboard=False)
    ray.get(ray.remote(max_retries=0)(lambda: time.sleep(60)).remote())
  cause: ["OutOfMemoryError"]

# Of all kinds
a metric named error, then a silent exit: {python: "print('epoch 3 val error: 0.31'); raise SystemExit(1)"}
an error that was retried, then a silent exit:
  python: |
    import logging
    logging.error("the download failed, trying again")
    print("downloaded")
    raise SystemExit(1)
an exit with plain words: {python: "raise SystemExit('no images under data/')", cause: ["no images under"]}
an exception with a note:
  python: |
    error = ValueError("bad row"); error.add_note("in shard 7"); raise error
  cause: ["bad row"]
bad JSON: {python: "import json; json.loads('{')", cause: ["JSONDecodeError"]}
bytes that are not UTF-8: {python: "b'\\xff'.decode()", cause: ["UnicodeDecodeError"]}
a carriage return in data: {python: "{}['label\\r']", cause: ["KeyError"], never: ["CRLF"]}
an interrupt: {python: "raise KeyboardInterrupt", cause: ["KeyboardInterrupt"]}
a memory limit of its own: {run: "ulimit -v 200000; python -c 'bytes(1) * 2**30'", cause: ["MemoryError"]}
a limit on file size: {run: "ulimit -f 1; head -c 9000 /dev/zero > out", cause: ["File size limit"]}
a process that kills itself: {python: "import os; os.kill(os.getpid(), 9)", cause: ["SIGKILL"]}
a pool's process that dies:
  python: |
    import concurrent.futures, os
    concurrent.futures.ProcessPoolExecutor(1).submit(os._exit, 1).result()
  cause: ["BrokenProcessPool"]
a task that nobody awaited, then a silent exit:
  python: |
    import asyncio
    async def report(): raise OSError("no metrics server")
    async def main():
        asyncio.create_task(report()); await asyncio.sleep(0.01)
        return 1
    raise SystemExit(asyncio.run(main()))
a child's exception, then a silent exit:
  python: |
    import multiprocessing
    child = multiprocessing.Process(target=int, args=("x",)); child.start(); child.join()
    raise SystemExit(child.exitcode)
  cause: ["invalid literal"]
an exception, then a warning about a file:
  run: python -X dev train.py
  python: |
    log = open("log", "w")
    raise ValueError("the batch size is 0")
  cause: ["the batch size is 0"]
a failed unit test:
  run: python -m unittest train
  python: |
    import unittest
    class Test(unittest.TestCase):
        def test(self): self.assertEqual(1, 2)
  cause: ["1 != 2"]
a caught message of several lines, then a silent exit:
  python: |
    import traceback
    try: raise ImportError("These extras are missing:\napex")
    except ImportError: traceback.print_exc()
    for n in range(3): print("epoch", n)
    raise SystemExit(1)
an exception under tee: {run: "set -o pipefail; python -c '1/0' 2>&1 | tee log", cause: ["ZeroDivisionError"]}
an exception under set -x: {run: "set -ex; python -c '1/0'; echo done", cause: ["ZeroDivisionError"]}
an exception, then the shell's own exit: {run: "python -c '1/0' || { echo 'training failed'; exit 1; }", cause: ["ZeroDivisionError"]}
a required variable: {run: ": ${BUCKET:?name a bucket}", cause: ["name a bucket"]}
a folder run as a command: {run: "/tmp", cause: ["Is a directory"], never: ["chmod"]}
a program for another machine: {run: "printf '\\177ELF\\0\\0' > a; chmod +x a; ./a", cause: ["Exec format"], never: ["chmod"]}
a missing input to a command: {run: "sort < rows.txt", cause: ["rows.txt"], never: ["command"]}
a missing file to source: {run: "source venv/bin/activate && python train.py", cause: ["venv/bin/activate"]}
source in dash: {shell: [dash, -c], run: "source venv/bin/activate", cause: ["source was not found"]}
a time limit of its own: {run: "timeout 0.1 sleep 5", cause: ["time"]}
curl is refused: {run: "curl -fsS http://127.0.0.1:9/", cause: ["Failed to connect"]}
an option that was taken for a command: {run: "python train.py\n--epochs 3", cause: ["--epochs was not found"]}
CRLF after set: {run: "bash -e run.sh", files: {run.sh: "set -eu\r\necho hello\r\n"}, cause: ["CRLF"]}
CRLF after cd: {run: "bash -e run.sh", files: {run.sh: "cd /tmp\r\n"}, cause: ["CRLF"]}
a damaged checkpoint: {python: "import torch; open('m.pt', 'w').write('x' * 99); torch.load('m.pt')", cause: ["Error"]}
a DataLoader's worker is killed:
  python: |
    import os, torch
    class Data(torch.utils.data.Dataset):
        def __len__(self): return 2
        def __getitem__(self, n): os.kill(os.getpid(), 9)
    list(torch.utils.data.DataLoader(Data(), num_workers=1))
  cause: ["DataLoader worker"]
an exception before the process group under torchrun:
  run: python -m torch.distributed.run --nproc-per-node 2 train.py
  python: import nosuch
  cause: ["nosuch"]
a missing variable in Python: {python: "import os; os.environ['HF_TOKEN']", cause: ["HF_TOKEN"]}
a name that cannot be imported: {python: "from json import loadz", cause: ["loadz"]}
a relative import: {python: "from . import model", cause: ["relative import"]}
a missing library under ctypes: {python: "import ctypes; ctypes.CDLL('libcudnn.so.9')", cause: ["libcudnn"]}
a prompt without a terminal: {python: "input('Token: ')", cause: ["EOFError"]}
a port in use:
  python: import socket; kept = socket.create_server(("127.0.0.1", 7000)); socket.create_server(("127.0.0.1", 7000))
  cause: ["already in use"]
too many open files: {run: "ulimit -n 20; python -c '[open(\"/dev/null\") for _ in range(99)]'", cause: ["Too many open"]}
a missing table: {python: "import sqlite3; sqlite3.connect('d').execute('select * from runs')", cause: ["no such table"]}
a function that cannot be pickled: {python: "import pickle; pickle.dumps(lambda: 0)", cause: ["pickle"]}
an exception in a thread pool:
  python: import concurrent.futures as f; f.ThreadPoolExecutor().submit(float, "x").result()
  cause: ["could not convert"]
an exception, then a finally that reports:
  python: |
    try: [][0]
    finally: print("ERROR count: 0, closing")
  cause: ["IndexError"]
a critical record, then an exit:
  python: |
    import logging
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.critical("the license has expired"); raise SystemExit(2)
  cause: ["license has expired"]
a record in JSON, then an exit:
  python: |
    print('{"level": "error", "msg": "the bucket is missing"}'); raise SystemExit(1)
  cause: ["bucket is missing"]
a chatty child, then a silent exit: {run: "ls /proc/0 ; python -c 'raise SystemExit(4)'"}
a table of results, then a failed threshold: {python: "print('Mean Absolute Error: 3.2 (limit 3)'); raise SystemExit(1)"}
a click error:
  python: |
    import click; click.command()(click.argument("data")(lambda data: 0))()
  cause: ["Missing argument"]
a missing requirements file: {run: "python -m pip install --no-index -r reqs.txt", cause: ["reqs.txt"]}
a failed move in a script: {run: "sh -e run.sh", files: {run.sh: "echo saving\nmv model.pt out/\n"}, cause: ["model.pt"]}
a folder that cannot be made: {run: "mkdir /proc/out", cause: ["/proc/out"]}
a missing command under xargs: {run: "echo 1 | xargs trian", cause: ["trian"]}
a missing command under make: {run: make, files: {Makefile: "all:\n\ttrian\n"}, cause: ["trian"]}
a missing command in a function: {run: "f() { trian; }; f", cause: ["trian was not found"]}
a wrong type for a layer: {python: "import torch; torch.nn.Linear(2, 2)(torch.ones(2).long())", cause: ["dtype"]}
a process group without its variables:
  run: env -u MASTER_ADDR python train.py
  python: import torch; torch.distributed.init_process_group("gloo")
  cause: ["environment variable RANK"]
a rank that is killed under torchrun:
  run: python -m torch.distributed.run train.py
  python: import os; os.kill(os.getpid(), 9)
  cause: ["SIGKILL"]
