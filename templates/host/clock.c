/* Loaded beside libfaketime, for two things that it gets wrong. It is built without headers. */
void *dlsym(void *, const char *);
int strncmp(const char *, const char *, unsigned long);
#define REAL(name) dlsym((void *) -1, name) /* RTLD_NEXT */

/* The kernel stamps packets with the true time, so the PowerDNS Recursor would drop each query as too old.
   This withholds the stamps (SOL_SOCKET, SO_TIMESTAMP). */
int setsockopt(int socket, int level, int name, const void *value, unsigned size) {
    int (*real)(int, int, int, const void *, unsigned) = REAL("setsockopt");
    return level == 1 && name == 29 ? 0 : real(socket, level, name, value, size);
}

/* libfaketime hands a semaphore down to child processes, and ends any that runs as another user.
   It does without if it cannot make one. */
void *sem_open(const char *name, int flags, unsigned mode, unsigned value) {
    void *(*real)(const char *, int, unsigned, unsigned) = REAL("sem_open");
    return strncmp(name, "/faketime_", 10) ? real(name, flags, mode, value) : 0;
}
