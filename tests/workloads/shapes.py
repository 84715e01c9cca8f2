"""Stacks of known shapes. Usage: shapes.py SECONDS SHAPE...; each runs for that much CPU time."""

import os
import sys
import threading
import time

SECONDS = float(sys.argv[1])


def await_recorder():
    """On a busy machine, pcollect is late to see a new process."""
    time.sleep(0.1)


def spin():
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        x = 0
        for i in range(2000):
            x = (x * 31 + i) & 0xFFFF  # the hot line


class Shape:
    def __init__(self):
        self.area()

    def area(self):
        spin()  # the calling line


def method():
    Shape()


def generator():
    def numbers():
        spin()
        yield 1

    def relay():
        yield from numbers()

    sum(relay())


def coroutine():
    async def inner():
        spin()

    async def outer():
        await inner()

    for _ in outer().__await__():
        pass


def threads():
    def first():
        spin()

    def second():
        spin()

    both = [threading.Thread(target=first), threading.Thread(target=second)]
    for thread in both:
        thread.start()
    for thread in both:
        thread.join()


def down(depth):
    return down(depth - 1) if depth else spin()


def deep():
    sys.setrecursionlimit(10000)
    down(999)


def too_deep():
    sys.setrecursionlimit(10000)
    down(5000)


def callback():
    sorted([1], key=lambda _: spin())


def wide():
    exec(compile("def größe_λ(): spin()\ngröße_λ()", "/tmp/\U0001f40d.py", "exec"))


def forked():
    if os.fork() == 0:
        await_recorder()
        spin()
        os._exit(0)
    os.wait()


def even(function):
    function()


def odd(function):
    function()


def reuse():
    """Makes and frees functions that take each other's addresses. Each number has one caller and one file."""
    template = compile("for i in range(1000): i * i", "", "exec")
    end, number = time.thread_time() + SECONDS, 100000
    while time.thread_time() < end:
        number += 1
        names = {"co_name": f"f{number}", "co_filename": f"file{number % 2}.py"}
        if hasattr(template, "co_qualname"):
            names["co_qualname"] = names["co_name"]
        (odd if number % 2 else even)(type(reuse)(template.replace(**names), globals()))
        del names


def faults():
    import mmap

    def touch(pages):
        for page in range(500):
            pages[page * 4096] = 1

    touch(mmap.mmap(-1, 500 * 4096))


def ask():
    for _ in range(50):
        os.getppid()


def nap():
    print("asleep", flush=True)
    time.sleep(SECONDS)


def corrupt():
    """Makes its own frame's chain a loop, then a wild pointer, and its code a string. The offsets are 3.11's."""
    import ctypes

    frame = ctypes.c_uint64.from_address(id(sys._getframe()) + 24).value
    secret = "a-secret-value " * 30
    for offset, value in [(48, frame), (48, 0xDEAD0000), (32, id(secret))]:
        member = ctypes.c_uint64.from_address(frame + offset)
        saved, member.value = member.value, value
        try_spin(member, saved)


def try_spin(member, saved):
    spin()
    member.value = saved


await_recorder()
for shape in sys.argv[2:]:
    globals()[shape]()
