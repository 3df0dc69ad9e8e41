// Preloaded, this is the kernel's side of /dev/video97: a Motion JPEG camera, 640 or 320 wide.
// $CAMERA_FOLDER holds its frames by height, as in 360.jpg. With no 360.jpg it is unplugged, and
// while a file named `stall` is there it sends nothing.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name)*)dlsym(RTLD_NEXT, #name))
enum { BUFFERS = 4, BYTES = 1 << 20 };

static int camera = -1, width = 640, height = 480, fps = 30, sequence, queued[BUFFERS];
static char* buffers[BUFFERS];

static int open_part(const char* name)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("CAMERA_FOLDER"), name);
    return REAL(open)(path, O_RDONLY);
}

static int has(const char* name)
{
    const int file = open_part(name);
    return file >= 0 && !REAL(close)(file);
}

static int fail(int number) { return errno = number, -1; }
static int is_ours(const char* path) { return !strcmp(path, "/dev/video97"); }

// A timer stands for the sensor: it makes the descriptor readable when a frame is due.
static int open_any(const char* path, int flags, va_list rest)
{
    if (!is_ours(path)) return REAL(open)(path, flags, va_arg(rest, int));
    return has("360.jpg") ? camera = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK) : fail(ENOENT);
}
#define OPEN(name) \
    int name(const char* path, int flags, ...) { va_list rest; va_start(rest, flags); return open_any(path, flags, rest); }
OPEN(open)
OPEN(open64)

int close(int file)
{
    if (file == camera) camera = -1;
    return REAL(close)(file);
}

#define MMAP(name) \
    void* name(void* at, size_t length, int protection, int flags, int file, off_t offset) \
    { \
        if (file < 0 || file != camera) return REAL(mmap)(at, length, protection, flags, file, offset); \
        return buffers[offset / BYTES] = REAL(mmap)(0, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); \
    }
MMAP(mmap)
MMAP(mmap64)

static void arm(int is_on)
{
    const struct timespec period = {0, is_on ? 1000000000 / fps : 0};
    timerfd_settime(camera, 0, &(struct itimerspec){period, period}, 0);
}

static int dequeue(struct v4l2_buffer* buffer)
{
    unsigned long long due;
    if (read(camera, &due, sizeof due) < 0) return fail(EAGAIN);
    if (has("stall")) arm(0);
    int index = 0;
    while (index < BUFFERS && !queued[index]) ++index;
    if (index == BUFFERS) return fail(EINVAL);
    const int file = open_part(height == 480 ? "480.jpg" : height == 360 ? "360.jpg" : "180.jpg");
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    queued[index] = 0, buffer->index = index, buffer->length = BYTES, buffer->sequence = sequence++;
    buffer->bytesused = read(file, buffers[index], BYTES);
    buffer->timestamp = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    return REAL(close)(file);
}

int ioctl(int file, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    void* argument = va_arg(rest, void*);
    if (file < 0 || file != camera) return REAL(ioctl)(file, request, argument);
    if (!has("360.jpg")) return fail(ENODEV);
    struct v4l2_pix_format* format = &((struct v4l2_format*)argument)->fmt.pix;
    struct v4l2_fract* period = &((struct v4l2_streamparm*)argument)->parm.capture.timeperframe;
    struct v4l2_buffer* buffer = argument;
    switch ((unsigned)request) {
    case VIDIOC_QUERYCAP:
        ((struct v4l2_capability*)argument)->capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING;
        return 0;
    case VIDIOC_S_FMT:
        width = format->width < 480 ? 320 : 640;
        height = format->width == 640 && format->height > 420 ? 480 : width * 9 / 16;  // and on
    case VIDIOC_G_FMT:
        *format = (struct v4l2_pix_format){width, height, V4L2_PIX_FMT_MJPEG, V4L2_FIELD_NONE, 0, BYTES};
        return 0;
    case VIDIOC_S_PARM:
        fps = period->denominator / period->numerator < 20 ? 10 : 30;  // and on
    case VIDIOC_G_PARM:
        *period = (struct v4l2_fract){1, fps};
        return 0;
    case VIDIOC_REQBUFS:
        if (((struct v4l2_requestbuffers*)argument)->count) ((struct v4l2_requestbuffers*)argument)->count = BUFFERS;
        memset(queued, 0, sizeof queued);
        return 0;
    case VIDIOC_QUERYBUF: return buffer->length = BYTES, buffer->m.offset = buffer->index * BYTES, 0;
    case VIDIOC_QBUF: return queued[buffer->index] = 1, 0;
    case VIDIOC_DQBUF: return dequeue(buffer);
    case VIDIOC_STREAMON: return arm(1), 0;
    case VIDIOC_STREAMOFF: return arm(0), 0;
    }
    return fail(ENOTTY);
}
