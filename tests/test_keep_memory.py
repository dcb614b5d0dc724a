import platform
import sys
from pathlib import Path

import pytest
from helpers import finish, start

# In a process of its own, whose heap no other test has shaped.
PROGRAM = """
import resource, numpy, pytorch_lightning as pl
from helpers import train

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()

def kept():
    block = numpy.ones(200_000_000, "uint8")
    before = resident()
    del block
    return before - resident() < 100_000_000

class Probe(pl.Callback):
    def on_train_batch_start(self, *_):
        self.kept, self.resident = kept(), resident()

train(callbacks=[probe := Probe()], max_steps=1)
assert probe.kept
assert probe.resident - resident() > 100_000_000
assert not kept()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the C library is not glibc")
def test_freed_memory_is_kept_during_training_and_handed_back_after_it():
    Path("program.py").write_text(PROGRAM)
    finish(start("program.py", [sys.executable], PYTHONPATH=str(Path(__file__).parent)))
