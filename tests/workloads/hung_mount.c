/* hung_mount FILE FOLDER: mounts a FUSE file system in which every name is FILE. After SIGUSR1 it
 * still takes requests but answers none, as sshfs does without its server. A thread that waits for
 * such an answer cannot be killed. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static volatile sig_atomic_t is_hung;
static int device, file;

static void hang(int signal) { is_hung = signal; }

static void reply(const struct fuse_in_header *request, int error, void *body, size_t size) {
    struct fuse_out_header header = {sizeof header + size, -error, request->unique};
    writev(device, (struct iovec[]){{&header, sizeof header}, {body, size}}, 2);
}
#define REPLY(type, ...) reply(request, 0, &(struct type){__VA_ARGS__}, sizeof(struct type))

static struct fuse_attr attributes(uint64_t node) {
    struct stat status;
    fstat(file, &status);
    uint32_t mode = 0755 | (node == FUSE_ROOT_ID ? S_IFDIR : S_IFREG);
    return (struct fuse_attr){.ino = node, .size = status.st_size, .mode = mode, .nlink = 1};
}

static void answer(const struct fuse_in_header *request) {
    static char bytes[1 << 20];
    const struct fuse_read_in *read = (const void *)(request + 1);
    switch (request->opcode) {
    case FUSE_INIT: REPLY(fuse_init_out, .major = 7, .minor = 26, .max_write = 4096); break;
    case FUSE_LOOKUP: REPLY(fuse_entry_out, .nodeid = 2, .attr = attributes(2)); break;
    case FUSE_GETATTR: REPLY(fuse_attr_out, .attr = attributes(request->nodeid)); break;
    case FUSE_OPEN: REPLY(fuse_open_out, .open_flags = FOPEN_KEEP_CACHE); break;
    case FUSE_STATFS: REPLY(fuse_statfs_out, .st.bsize = 4096); break;
    case FUSE_READ: reply(request, 0, bytes, pread(file, bytes, read->size, read->offset)); break;
    case FUSE_FLUSH:
    case FUSE_RELEASE: reply(request, 0, NULL, 0); break;
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET: break;
    default: reply(request, ENOSYS, NULL, 0);
    }
}

int main(int argc, char **argv) {
    static uint64_t request[1 << 14];
    char options[80];
    if (argc != 3) return 2;
    signal(SIGUSR1, hang);
    file = open(argv[1], O_RDONLY);
    device = open("/dev/fuse", O_RDWR);
    snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=0,group_id=0", device);
    if (mount("hung", argv[2], "fuse", 0, options)) return perror("mount"), 1;
    while (read(device, request, sizeof request) > 0 || errno == EINTR)
        if (!is_hung) answer((const void *)request);
    return 0;
}
