"""Worker threads behind one `parallel_for`, and scratch memory for them.

The workers are plain system threads that never touch the interpreter. A hand-over therefore costs
about a microsecond, and works while the interpreter exits. They start on first use. The caller
works too, and takes back any job that a worker has not picked up, so it never waits for a wake-up.
One call at a time has the workers; calls that find them busy run on their own thread.
"""

import os
import threading

cimport numpy as cnp
from libc.stdint cimport uintptr_t

from sparsekit._kernels.runtime.common cimport (
    CACHE_LINE,
    OK,
    ceil_div,
    intp,
    share,
    sk_atomic_load,
    sk_atomic_or,
)

cnp.import_array()

cdef extern from "platform.h" nogil:
    intp sk_atomic_swap(intp* cell, intp value)
    intp sk_atomic_add(intp* cell, intp value)
    bint sk_atomic_replace(intp* cell, intp old, intp value)
    void sk_pause()

cdef extern from "pythread.h" nogil:  # the standard declarations ask for the GIL, needlessly
    ctypedef void* PyThread_type_lock
    enum: WAIT_LOCK
    PyThread_type_lock PyThread_allocate_lock()
    void PyThread_free_lock(PyThread_type_lock lock)
    int PyThread_acquire_lock(PyThread_type_lock lock, int mode)
    void PyThread_release_lock(PyThread_type_lock lock)

cdef extern from "<pthread.h>" nogil:  # Python's own wrapper reads state that the GIL guards
    ctypedef struct pthread_t:
        pass
    ctypedef struct pthread_attr_t:
        pass
    int pthread_attr_init(pthread_attr_t* attributes)
    int pthread_attr_destroy(pthread_attr_t* attributes)
    int pthread_attr_getstacksize(const pthread_attr_t* attributes, size_t* n_bytes)
    int pthread_attr_setstacksize(pthread_attr_t* attributes, size_t n_bytes)
    int pthread_create(pthread_t*, const pthread_attr_t*, void* (*)(void*) noexcept nogil, void*)
    int pthread_detach(pthread_t thread)

cdef extern from "<signal.h>" nogil:
    ctypedef struct sigset_t:
        pass
    enum: SIG_SETMASK, SIGBUS, SIGFPE, SIGILL, SIGSEGV
    int sigfillset(sigset_t* signals)
    int sigdelset(sigset_t* signals, int number)
    int pthread_sigmask(int how, const sigset_t* signals, sigset_t* previous)

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from "<fenv.h>" nogil:
    ctypedef struct fenv_t:
        pass
    int fegetenv(fenv_t* environment)
    int fesetenv(const fenv_t* environment)

# Under AddressSanitizer a forbidden gap follows each slot, or it would miss a write into the next.
# The gap also keeps the block out of NumPy's cache of small ones, where the marks would stay.
cdef extern from *:
    """
    #ifdef __SANITIZE_ADDRESS__
    #include <sanitizer/asan_interface.h>
    #define SLOT_GAP 1024
    #define forbid(address, n_bytes) __asan_poison_memory_region(address, n_bytes)
    #else
    #define SLOT_GAP 0
    #define forbid(address, n_bytes) ((void)(address))
    #endif
    """
    enum: SLOT_GAP
    void forbid(void* address, size_t n_bytes)

cdef enum:
    MAX_THREADS = 256
    MIN_STACK_BYTES = 1 << 20  # kernels stage blocks there, and some systems give only 128 KiB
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


class Limit(threading.local):
    """The thread limit. The class holds the process's value, which a thread may shadow."""

    n_threads = 1


limit = Limit()


def forget_workers():
    """Start afresh in a forked child, where none of the parent's threads exist."""
    global n_started, busy
    n_started = 1
    busy = 0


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
    while True:
        for _ in range(SPINS_BEFORE_SLEEP):
            if sk_atomic_load(&worker.state) == ASSIGNED:
                break
            sk_pause()
        if sk_atomic_replace(&worker.state, IDLE, SLEEPING):
            PyThread_acquire_lock(worker.alarm, WAIT_LOCK)
        if sk_atomic_replace(&worker.state, ASSIGNED, RUNNING):
            fesetenv(&handover.environment)  # round and flush to zero as the caller does
            drain(worker - &workers[0])
            sk_atomic_swap(&worker.state, IDLE)


cdef bint start_thread(Worker* worker) noexcept nogil:
    """Start a thread that leaves all signals to the program's own threads, except its faults."""
    cdef pthread_t thread
    cdef pthread_attr_t attributes
    cdef size_t stack_bytes = 0
    cdef sigset_t blocked, usual
    if pthread_attr_init(&attributes):
        return False
    pthread_attr_getstacksize(&attributes, &stack_bytes)
    if stack_bytes < MIN_STACK_BYTES:
        pthread_attr_setstacksize(&attributes, MIN_STACK_BYTES)
    sigfillset(&blocked)
    sigdelset(&blocked, SIGBUS)
    sigdelset(&blocked, SIGFPE)
    sigdelset(&blocked, SIGILL)
    sigdelset(&blocked, SIGSEGV)
    pthread_sigmask(SIG_SETMASK, &blocked, &usual)
    cdef bint has_started = pthread_create(&thread, &attributes, serve, worker) == 0
    pthread_sigmask(SIG_SETMASK, &usual, NULL)
    pthread_attr_destroy(&attributes)
    if has_started:
        pthread_detach(thread)
    return has_started


cdef bint start_worker(Worker* worker) noexcept nogil:
    worker.state = IDLE
    worker.alarm = PyThread_allocate_lock()
    if worker.alarm == NULL:
        return False
    PyThread_acquire_lock(worker.alarm, WAIT_LOCK)
    if not start_thread(worker):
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
            sched_yield()


cdef int parallel_for(Task task, void* job, intp n_tasks, intp n_workers) noexcept nogil:
    """Run every task, on up to `n_workers` threads, and return their statuses or-ed."""
    global n_started
    cdef intp i
    cdef int status = OK
    n_workers = min(n_workers, n_tasks)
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
    """Return how many threads the calling thread may put on `n_tasks` tasks."""
    if n_tasks <= 1:
        return 1
    return min(limit.n_threads, n_tasks, MAX_THREADS)


cdef int run(Task task, void* job, intp n_tasks) except -1:
    """Release the GIL and run tasks that need no scratch memory."""
    cdef intp n_workers = workers_for(n_tasks)
    with nogil:
        return parallel_for(task, job, n_tasks, n_workers)


cdef cnp.ndarray allocate_slots(Slots* slots, intp n_slots, intp n_bytes):
    """Point `slots` at scratch areas that share no cache line, and return the memory's owner.

    NumPy allocates it, for its huge pages and so that tracemalloc sees it.
    """
    slots.stride = ceil_div(n_bytes, SLOT_ALIGNMENT) * SLOT_ALIGNMENT + SLOT_GAP
    cdef cnp.npy_intp size = n_slots * slots.stride + SLOT_ALIGNMENT
    cdef cnp.ndarray owner = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)
    slots.data = cnp.PyArray_BYTES(owner)
    slots.data += -<uintptr_t>slots.data % SLOT_ALIGNMENT
    cdef intp i
    for i in range(n_slots):
        forbid(slot(slots, i) + n_bytes, slots.stride - n_bytes)
    return owner
