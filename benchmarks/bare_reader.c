/* The floor for CPU per token: it takes the arrival time of every read, and parses nothing.
 *
 *     bare_reader PORT CONCURRENCY REQUESTS TOKENS OUTPUT
 *
 * It understands only the clock server, and writes each request's TTFT and TPOT in ms.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>

struct stream {
    int fd;
    double sent, first;
};

static char request[256];

static double ms(struct timespec time) { return time.tv_sec * 1e3 + time.tv_nsec / 1e6; }

static void open_stream(struct stream *stream, int port, int poller) {
    struct sockaddr_in server = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    struct epoll_event wanted = {EPOLLIN | EPOLLET, {.ptr = stream}};
    int on = 1, fd = stream->fd = socket(AF_INET, SOCK_STREAM, 0);
    if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) ||
        setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof on) ||
        connect(fd, (struct sockaddr *)&server, sizeof server) ||
        epoll_ctl(poller, EPOLL_CTL_ADD, fd, &wanted))
        err(1, "connect");
}

static void send_request(struct stream *stream) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    stream->sent = ms(now);
    stream->first = 0;
    if (send(stream->fd, request, strlen(request), 0) < 0) err(1, "send");
}

/* When the answer ended, or 0 if it goes on. */
static double read_stream(struct stream *stream) {
    static char data[1 << 20];
    static struct { struct cmsghdr header; struct timespec time; } stamp;
    struct iovec buffer = {data, sizeof data};
    struct msghdr message = {NULL, 0, &buffer, 1, &stamp, sizeof stamp, 0};
    ssize_t size = recvmsg(stream->fd, &message, MSG_DONTWAIT);
    if (size < 5) return 0;
    if (!stream->first && memmem(data, size, "data:", 5)) stream->first = ms(stamp.time);
    return memcmp(data + size - 5, "0\r\n\r\n", 5) ? 0 : ms(stamp.time);
}

int main(int count, char **arguments) {
    if (count != 6) errx(2, "usage: bare_reader PORT CONCURRENCY REQUESTS TOKENS OUTPUT");
    int concurrency = atoi(arguments[2]), requests = atoi(arguments[3]);
    int tokens = atoi(arguments[4]), poller = epoll_create1(0), sent = 0, done = 0;
    struct stream *streams = calloc(concurrency, sizeof *streams);
    FILE *output = fopen(arguments[5], "w");
    if (!streams || !output) err(1, "%s", arguments[5]);

    char body[64];
    int length = snprintf(body, sizeof body, "{\"prompt\": \"a\", \"max_tokens\": %d}", tokens);
    snprintf(request, sizeof request,
             "POST /v1/completions HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s", length, body);
    for (int i = 0; i < concurrency; i++) open_stream(&streams[i], atoi(arguments[1]), poller);
    for (; sent < concurrency && sent < requests; sent++) send_request(&streams[sent]);

    while (done < requests) {
        static struct epoll_event events[1024];
        int ready = epoll_wait(poller, events, 1024, -1);
        for (int i = 0; i < ready; i++) {
            struct stream *stream = events[i].data.ptr;
            double ended = read_stream(stream);
            if (!ended) continue;
            double ttft = stream->first - stream->sent;
            fprintf(output, "%f %f\n", ttft, (ended - stream->first) / (tokens - 1));
            done++;
            if (sent++ < requests) send_request(stream);
        }
    }
    return fclose(output) != 0;
}
