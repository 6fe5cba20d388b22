/* Loaded before libfaketime, for what it gets wrong. It is built without headers, for 64-bit Linux. */
void *dlopen(const char *, int);
void *dlsym(void *, const char *);
char *getenv(const char *);
long atol(const char *);
int strncmp(const char *, const char *, unsigned long);
/* A lookup takes the loader's lock, so each is made once. */
#define ONCE(lookup) ({ static void *found; found ? found : (found = lookup); })
#define NEXT(name) ONCE(dlsym((void *) -1, name)) /* RTLD_NEXT */
#define UNSHIFTED(name) ONCE(dlsym(dlopen("libc.so.6", 1), name))

/* The kernel stamps packets with the true time, so the PowerDNS Recursor would drop each query as too old.
   This withholds the stamps (SOL_SOCKET, SO_TIMESTAMP). */
int setsockopt(int socket, int level, int name, const void *value, unsigned size) {
    int (*real)(int, int, int, const void *, unsigned) = NEXT("setsockopt");
    return level == 1 && name == 29 ? 0 : real(socket, level, name, value, size);
}

/* libfaketime hands a semaphore down to child processes, and ends any that runs as another user.
   It does without if it cannot make one. */
void *sem_open(const char *name, int flags, unsigned mode, unsigned value) {
    void *(*real)(const char *, int, unsigned, unsigned) = NEXT("sem_open");
    return strncmp(name, "/faketime_", 10) ? real(name, flags, mode, value) : 0;
}

/* libfaketime shifts deadlines on the monotonic clock too, though that clock is true. So Python's sleep
   would fail. Clock 0 is the real-time one. */
int clock_nanosleep(int clock, int flags, const void *until, void *left) {
    int (*real)(int, int, const void *, void *) = clock ? UNSHIFTED("clock_nanosleep") : NEXT("clock_nanosleep");
    return real(clock, flags, until, left);
}

/* The same for timers, whose clock is not given. No shifted time is within three years of 1970. */
int timerfd_settime(int timer, int flags, const long *times, void *old) {
    int (*real)(int, int, const long *, void *) =
        times[2] < 100000000 ? UNSHIFTED("timerfd_settime") : NEXT("timerfd_settime");
    return real(timer, flags, times, old);
}

/* libfaketime shifts the times of files for only some of the calls that read them. So new files would look old,
   and a Salt master would replace its session keys at each request.
   A time is two longs, the seconds and then the nanoseconds. */
static int shift(int failed, long *status, int first, int count) {
    const char *seconds = getenv("FAKETIME");
    while (!failed && seconds && count--)
        status[first + 2 * count] += atol(seconds);
    return failed;
}

#define STAT(name, first, count, parameters, arguments) \
    int name parameters { \
        int (*real) parameters = UNSHIFTED(#name); \
        return shift(real arguments, status, first, count); \
    }
STAT(stat64, 9, 3, (const char *path, long *status), (path, status))
STAT(lstat64, 9, 3, (const char *path, long *status), (path, status))
STAT(fstat64, 9, 3, (int file, long *status), (file, status))
STAT(fstatat, 9, 3, (int at, const char *path, long *status, int flags), (at, path, status, flags))
STAT(fstatat64, 9, 3, (int at, const char *path, long *status, int flags), (at, path, status, flags))
STAT(statx, 8, 4, (int at, const char *path, int flags, unsigned mask, long *status), (at, path, flags, mask, status))
