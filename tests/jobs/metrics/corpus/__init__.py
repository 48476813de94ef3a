"""Each log is the output, without a terminal, of the program beside it, less Lightning's line of advertising.

They are from transformers 4.57.6 and 5.27.1, Lightning 2.6.6 with tqdm and with Rich, Keras 3.16 and tqdm 4.70.2.
"""

from pathlib import Path


def output_of(name):
    return Path(__file__).with_name(f"{name}.log").read_bytes()
