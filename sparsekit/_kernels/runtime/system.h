/* What the pool and the scratch memory ask of the operating system: pages and threads. */
#ifndef SPARSEKIT_SYSTEM_H
#define SPARSEKIT_SYSTEM_H

#include <stddef.h>
#include <stdint.h>

#define SK_STACK_BYTES (1 << 20) /* some systems would give a thread only 128 KiB */

#if defined(_WIN32)

#define WIN32_LEAN_AND_MEAN
#include <process.h>
#include <windows.h>

#define sk_map_pages(n_bytes) VirtualAlloc(NULL, n_bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE)
#define sk_unmap_pages(pages, n_bytes) VirtualFree(pages, 0, MEM_RELEASE)
#define sk_unmap_tail(tail, n_bytes) VirtualFree(tail, n_bytes, MEM_DECOMMIT)

static inline uint64_t sk_physical_memory(void)
{
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    return GlobalMemoryStatusEx(&status) ? status.ullTotalPhys : 0;
}

typedef DWORD sk_key;
#define sk_create_key(key, at_exit) ((*(key) = FlsAlloc(at_exit)) != FLS_OUT_OF_INDEXES)
#define sk_get_local(key) FlsGetValue(key)
#define sk_set_local(key, value) FlsSetValue(key, value)

#define sk_yield() SwitchToThread()

static inline int sk_start_thread(void *(*serve)(void *), void *argument)
{
    return _beginthread((void (*)(void *))serve, SK_STACK_BYTES, argument) != (uintptr_t)-1;
}

#else

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

static inline void *sk_map_pages(size_t n_bytes)
{
    void *pages = mmap(NULL, n_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

#define sk_unmap_pages(pages, n_bytes) munmap(pages, n_bytes)
#define sk_unmap_tail(tail, n_bytes) munmap(tail, n_bytes)

static inline uint64_t sk_physical_memory(void)
{
    long n_pages = sysconf(_SC_PHYS_PAGES);
    return n_pages > 0 ? (uint64_t)n_pages * sysconf(_SC_PAGESIZE) : 0;
}

typedef pthread_key_t sk_key;
#define sk_create_key(key, at_exit) (pthread_key_create(key, at_exit) == 0)
#define sk_get_local(key) pthread_getspecific(key)
#define sk_set_local(key, value) (pthread_setspecific(key, value) == 0)

#define sk_yield() sched_yield()

/* The thread leaves all signals to the program's own threads, except its faults. */
static inline int sk_start_thread(void *(*serve)(void *), void *argument)
{
    pthread_t thread;
    pthread_attr_t attributes;
    size_t stack_bytes = 0;
    sigset_t blocked, usual;
    if (pthread_attr_init(&attributes))
        return 0;
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_getstacksize(&attributes, &stack_bytes);
    if (stack_bytes < SK_STACK_BYTES)
        pthread_attr_setstacksize(&attributes, SK_STACK_BYTES);
    sigfillset(&blocked);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGFPE);
    sigdelset(&blocked, SIGILL);
    sigdelset(&blocked, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &blocked, &usual);
    int has_started = pthread_create(&thread, &attributes, serve, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    pthread_attr_destroy(&attributes);
    return has_started;
}

#endif

#if defined(__linux__)

#define sk_want_huge_pages(pages, n_bytes) madvise(pages, n_bytes, MADV_HUGEPAGE)

/* A new thread is bound as its creator is. This gives it the main thread's CPUs, and `more`. */
static inline void sk_unbind_thread(const char *more, int n_more)
{
    cpu_set_t cpus;
    if (sched_getaffinity(getpid(), sizeof cpus, &cpus))
        return;
    for (int cpu = 0; cpu < n_more; cpu++)
        if (more[cpu])
            CPU_SET(cpu, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
}

#define sk_current_cpu() sched_getcpu()

/* Moves this thread to another of its CPUs if it is on `cpu`, and leaves it free to move again. */
static inline void sk_leave_cpu(int cpu)
{
    cpu_set_t cpus, others;
    if (cpu < 0 || sched_getcpu() != cpu || sched_getaffinity(0, sizeof cpus, &cpus))
        return;
    others = cpus;
    CPU_CLR(cpu, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof cpus, &cpus);
}

#else
#define sk_current_cpu() (-1)
#define sk_leave_cpu(cpu) ((void)0)
#define sk_want_huge_pages(pages, n_bytes) ((void)0)
#define sk_unbind_thread(more, n_more) ((void)0)
#endif

/* AddressSanitizer knows only malloc's blocks. It is told of ours, and of a gap after each. */
#if defined(__has_feature)
#if __has_feature(address_sanitizer) && !defined(__SANITIZE_ADDRESS__)
#define __SANITIZE_ADDRESS__ 1
#endif
#endif

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#define SK_GAP 1024
#define sk_forbid(address, n_bytes) __asan_poison_memory_region(address, n_bytes)
#define sk_allow(address, n_bytes) __asan_unpoison_memory_region(address, n_bytes)
#else
#define SK_GAP 0
#define sk_forbid(address, n_bytes) ((void)(address))
#define sk_allow(address, n_bytes) ((void)(address))
#endif

#endif
