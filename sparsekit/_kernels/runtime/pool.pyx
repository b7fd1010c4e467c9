"""Worker threads behind one `parallel_for`, and scratch memory for them.

The workers are plain system threads that never touch the interpreter. A hand-over therefore costs
about a microsecond, and works while the interpreter exits. They start on first use. The caller
works too, and takes back any job that a worker has not picked up, so it never waits for a wake-up.
One call at a time has the workers; calls that find them busy run on their own thread.
"""

import contextvars
import os
import time

cimport numpy as cnp
from cpython.contextvars cimport get_value
from libc.stdint cimport uintptr_t

from sparsekit._kernels.runtime.common cimport (
    BAD_INDEX,
    CACHE_LINE,
    DECLINED,
    OK,
    OVERFLOW,
    ceil_div,
    intp,
    share,
    sk_atomic_load,
    sk_atomic_or,
)
from sparsekit._kernels.runtime.scratch cimport desk, new_vector
from sparsekit._kernels.runtime.system cimport (
    SK_GAP,
    sk_atomic_add,
    sk_atomic_replace,
    sk_atomic_swap,
    sk_current_cpu,
    sk_forbid,
    sk_leave_cpu,
    sk_pause,
    sk_start_thread,
    sk_unbind_thread,
    sk_yield,
)

cnp.import_array()

cdef extern from "pythread.h" nogil:  # the standard declarations ask for the GIL, needlessly
    ctypedef void* PyThread_type_lock
    enum: WAIT_LOCK
    PyThread_type_lock PyThread_allocate_lock()
    void PyThread_free_lock(PyThread_type_lock lock)
    int PyThread_acquire_lock(PyThread_type_lock lock, int mode)
    void PyThread_release_lock(PyThread_type_lock lock)

cdef extern from "<fenv.h>" nogil:
    ctypedef struct fenv_t:
        pass
    int fegetenv(fenv_t* environment)
    int fesetenv(const fenv_t* environment)

cdef extern from *:
    """
    Py_EXPORTED_SYMBOL int sparsekit_pool;  /* by which threadpoolctl knows this library */
    """

cdef enum:
    MAX_THREADS = 256
    MAX_CPUS = 1024
    SPINS_BEFORE_SLEEP = 8192  # about 0.1 ms, which bridges the kernels of one operation
    SPINS_BEFORE_YIELD = 512
    CLAIMS_PER_WORKER = 32
    SLOT_ALIGNMENT = 2 * CACHE_LINE  # CPUs fetch lines in pairs

cdef enum:
    IDLE, SLEEPING, ASSIGNED, RUNNING

cdef struct Worker:
    intp state
    intp next_task, stop  # its share of the handover
    PyThread_type_lock alarm
    char padding[SLOT_ALIGNMENT]

cdef struct Handover:
    Task task
    void* job
    intp n_workers
    intp claim
    intp status
    fenv_t environment

cdef Worker workers[MAX_THREADS]  # number 0 is the caller
cdef Handover handover
cdef intp n_started = 1
cdef intp busy = 0
cdef intp caller_cpu = -1

cdef intp process_limit = 1
cdef object context_limit = contextvars.ContextVar("sparsekit.num_threads")
cdef intp n_cpus = 1
cdef bint may_exceed_cpus = False
cdef char more_cpus[MAX_CPUS]
cdef list recording = None
cdef bint is_in_recorded_pass = False  # a pass within a task is part of that task's time

limit = context_limit  # where it is set, it stands in for the process's limit
globals().update(BAD_INDEX=BAD_INDEX, OVERFLOW=OVERFLOW, DECLINED=DECLINED)


def get_process_limit():
    return process_limit


def set_process_limit(intp n_threads):
    global process_limit
    process_limit = n_threads


def set_cpu_count(intp count):
    """Set the most threads that are ever put to work: more than the CPUs would only take turns."""
    global n_cpus
    n_cpus = min(count, MAX_THREADS)


def exceed_cpus(bint is_allowed):
    """Let the limit alone decide, so that a small machine can test what a large one would do."""
    global may_exceed_cpus
    may_exceed_cpus = is_allowed


def add_cpus(cpus):
    """Let workers run on these CPUs besides those of the main thread."""
    for cpu in cpus:
        if 0 <= cpu < MAX_CPUS:
            more_cpus[cpu] = True


def record_passes(call):
    """Run `call()` with every task on this thread, and return what each `parallel_for` was given.

    That is its number of workers, and the thread's CPU time at its start and after each task.
    No other thread may be calling meanwhile.
    """
    global recording
    passes = recording = []
    try:
        call()
    finally:
        recording = None
    return passes


def forget_workers():
    """Start afresh in a forked child, where none of the parent's threads exist."""
    global n_started, busy
    n_started = 1
    busy = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget_workers)


cdef void drain(intp number) noexcept nogil:
    """Run this worker's own share, whose data it may still have cached, and then help the rest."""
    cdef Worker* owner
    cdef intp turn, task, first
    cdef int status = OK
    for turn in range(handover.n_workers):
        owner = &workers[(number + turn) % handover.n_workers]
        while sk_atomic_load(&owner.next_task) < owner.stop:
            first = sk_atomic_add(&owner.next_task, handover.claim)
            for task in range(first, min(first + handover.claim, owner.stop)):
                status |= handover.task(handover.job, task, number)
    sk_atomic_or(&handover.status, status)


cdef void* serve(void* address) noexcept nogil:
    cdef Worker* worker = <Worker*>address
    cdef intp _
    sk_unbind_thread(more_cpus, MAX_CPUS)
    while True:
        for _ in range(SPINS_BEFORE_SLEEP):
            if sk_atomic_load(&worker.state) == ASSIGNED:
                break
            sk_pause()
        if sk_atomic_replace(&worker.state, IDLE, SLEEPING):
            PyThread_acquire_lock(worker.alarm, WAIT_LOCK)
        # If no CPU is idle, as while BLAS's threads spin, Linux wakes us on the caller's own.
        sk_leave_cpu(sk_atomic_load(&caller_cpu))
        if sk_atomic_replace(&worker.state, ASSIGNED, RUNNING):
            fesetenv(&handover.environment)  # round and flush to zero as the caller does
            if desk() != NULL:  # or else the others take its share
                drain(worker - &workers[0])
            sk_atomic_swap(&worker.state, IDLE)


cdef bint start_worker(Worker* worker) noexcept nogil:
    worker.state = IDLE
    worker.alarm = PyThread_allocate_lock()
    if worker.alarm == NULL:
        return False
    PyThread_acquire_lock(worker.alarm, WAIT_LOCK)
    if not sk_start_thread(serve, worker):
        PyThread_free_lock(worker.alarm)
        return False
    return True


cdef void recall(Worker* worker) noexcept nogil:
    cdef intp spins = 0
    if sk_atomic_replace(&worker.state, ASSIGNED, IDLE):
        return
    while sk_atomic_load(&worker.state) == RUNNING:
        spins += 1
        if spins < SPINS_BEFORE_YIELD:
            sk_pause()
        else:
            sk_yield()


cdef int record_pass(Task task, void* job, intp n_tasks, intp n_workers) noexcept with gil:
    global is_in_recorded_pass
    cdef intp i
    cdef int status = OK
    is_in_recorded_pass, times = True, [time.thread_time()]
    for i in range(n_tasks):
        status |= task(job, i, 0)
        times.append(time.thread_time())
    is_in_recorded_pass = False
    recording.append((n_workers, times))
    return status


cdef int parallel_for(Task task, void* job, intp n_tasks, intp n_workers) noexcept nogil:
    """Run every task, on up to `n_workers` threads, and return their statuses or-ed."""
    global n_started
    cdef intp i
    cdef int status = OK
    n_workers = min(n_workers, n_tasks)
    if recording is not None and not is_in_recorded_pass:
        return record_pass(task, job, n_tasks, n_workers)
    if n_workers <= 1 or not sk_atomic_replace(&busy, 0, 1):
        for i in range(n_tasks):
            status |= task(job, i, 0)
        return status

    while n_started < n_workers and start_worker(&workers[n_started]):
        n_started += 1
    n_workers = min(n_workers, n_started)
    handover.task = task
    handover.job = job
    handover.n_workers = n_workers
    handover.claim = max(1, n_tasks // (n_workers * CLAIMS_PER_WORKER))
    for i in range(n_workers):
        workers[i].next_task = share(n_tasks, i, n_workers)
        workers[i].stop = share(n_tasks, i + 1, n_workers)
    handover.status = OK
    fegetenv(&handover.environment)
    sk_atomic_swap(&caller_cpu, sk_current_cpu())
    for i in range(1, n_workers):
        if sk_atomic_swap(&workers[i].state, ASSIGNED) == SLEEPING:
            PyThread_release_lock(workers[i].alarm)
    drain(0)
    for i in range(1, n_workers):
        recall(&workers[i])
    status = handover.status
    sk_atomic_swap(&busy, 0)
    return status


cdef intp workers_for(intp n_tasks) except -1:
    """Return how many threads the caller may put on `n_tasks` tasks, and see that it has a desk."""
    if desk() == NULL:
        raise MemoryError("this thread's scratch memory cannot be allocated")
    if n_tasks <= 1:
        return 1
    own_limit = get_value(context_limit)
    cdef intp wanted = process_limit if own_limit is None else <intp>own_limit
    return min(wanted, n_tasks, MAX_THREADS if may_exceed_cpus else n_cpus)


cdef int run(Task task, void* job, intp n_tasks) except -1:
    """Release the GIL and run tasks that need no slots."""
    cdef intp n_workers = workers_for(n_tasks)
    with nogil:
        return parallel_for(task, job, n_tasks, n_workers)


cdef cnp.ndarray allocate_slots(Slots* slots, intp n_slots, intp n_bytes):
    """Point `slots` at scratch areas that share no cache line, and return the memory's owner.

    AddressSanitizer gets a gap after each, or it would miss a write into the next. The gap also
    keeps the block out of NumPy's cache of small ones, where the marks would stay.
    """
    slots.stride = ceil_div(n_bytes, SLOT_ALIGNMENT) * SLOT_ALIGNMENT + SK_GAP
    cdef cnp.ndarray owner = new_vector(n_slots * slots.stride + SLOT_ALIGNMENT, cnp.NPY_UINT8)
    slots.data = cnp.PyArray_BYTES(owner)
    slots.data += -<uintptr_t>slots.data % SLOT_ALIGNMENT
    cdef intp i
    for i in range(n_slots):
        sk_forbid(slot(slots, i) + n_bytes, slots.stride - n_bytes)
    return owner
