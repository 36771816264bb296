import _thread
import threading

import numpy as np
import pytest
from support.native import run_native_kernels

pytestmark = pytest.mark.usefixtures("fast_extra")


def test_keyboard_interrupt_does_not_wait_for_compilation(monkeypatch):
    from tinygrad_es.codegen.native import target

    interrupt_handled, compiler_threads = threading.Event(), []

    def interrupt_and_block(ir_text):
        compiler_threads.append(threading.current_thread())
        _thread.interrupt_main()
        interrupt_handled.wait(10)

    monkeypatch.setattr(target.llvm, "parse_assembly", interrupt_and_block)
    with pytest.raises(KeyboardInterrupt):
        run_native_kernels(np.exp, np.ones(3))
    assert compiler_threads[0].is_alive() and compiler_threads != [threading.main_thread()]
    interrupt_handled.set()
