/* Write a function for a Fairlane node in C or C++. Link libfairlane_function_c.a; docs/functions-c.md explains it.
 *
 * Tasks. Each request's handler is a task, with a stack of 256 KiB. All tasks run on one thread, and another runs only
 * during a call that is marked "waits". Hold no lock across those, and expect globals and errno to change. On another
 * thread, or outside a task, messages can be read and written in place; all else fails, or does nothing. Neither an
 * exception nor longjmp may leave a task.
 *
 * Ownership. A message, a call and a caller each have one owner. A function that "takes" one has it from then on, even
 * if it fails. What you own, give away exactly once. A pointer into a message lasts until the message is given away, or
 * its length or headers change. Strings are UTF-8, and are not kept.
 *
 * Errors. A function that fails gives NULL or -1, and sets its task's error. */
#ifndef FAIRLANE_FUNCTION_H
#define FAIRLANE_FUNCTION_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A buffer in the tenant's shared memory: a body of up to 16 MiB, and any headers. */
typedef struct fairlane_message fairlane_message_t;
/* A call that is under way. */
typedef struct fairlane_call_handle fairlane_call_t;
/* Whoever sent a request. */
typedef struct fairlane_caller fairlane_caller_t;

/* A kind is kept when an error is passed on, so a function that calls or forwards may have run whatever it is. Later
 * versions may add kinds. */
enum {
    FAIRLANE_ERROR_FAILED = 1,  /* the function said so; or an argument is bad */
    FAIRLANE_ERROR_DIED,        /* the replica that had the call ended, or the way to its node was lost */
    FAIRLANE_ERROR_TIMED_OUT,   /* the deadline has passed */
    FAIRLANE_ERROR_UNAVAILABLE, /* the function keeps failing to start, or its node cannot be reached */
    FAIRLANE_ERROR_BUSY,        /* the pool has no free buffer, or the replica has 16,384 calls in flight */
    FAIRLANE_ERROR_UNKNOWN,     /* the tenant has no function of that name */
    FAIRLANE_ERROR_REFUSED,     /* the scenario does not allow the call */
    FAIRLANE_ERROR_TOO_LARGE,   /* no buffer of the pool holds the message */
    FAIRLANE_ERROR_TOO_DEEP     /* calls and forwards are more than 64 deep */
};

#define FAIRLANE_NO_TIMEOUT (-1)
/* With the NUL. */
#define FAIRLANE_TRACEPARENT_SIZE 56

/* Owns `request`. It gives its reply, which may be `request`; or what fairlane_forward gave; or NULL, which passes the
 * task's error on to the caller. */
typedef fairlane_message_t *(*fairlane_handler_t)(fairlane_message_t *request, void *user);

/* Joins the node, and runs `handler` for each request, many at once. Gives an exit status: 0 when the node retires the
 * replica, or 1 once it has said on stderr why it cannot join. A process calls this or fairlane_run, once. */
int fairlane_serve(fairlane_handler_t handler, void *user);
/* Likewise, but runs `task` alone, with a stack of 8 MiB, and gives what that gave. It returns once every request that
 * was received has been answered, and all that was sent has left. */
int fairlane_run(int (*task)(void *user), void *user);

/* Waits for the next request. You own it and `*caller`, and until you answer, your calls have its deadline and trace.
 * Gives NULL with no error once the replica is to end and has had them all. */
fairlane_message_t *fairlane_receive(fairlane_caller_t **caller);
/* 1 if it made a call, and 0 if it only sent a message, to which any reply is discarded. */
int fairlane_wants_reply(const fairlane_caller_t *caller);
/* Takes both. `answer` is what a handler would give. */
int fairlane_answer(fairlane_caller_t *caller, fairlane_message_t *answer);
/* Takes `message`, and gives an answer that hands it on to `function`, which answers the caller in this one's place. */
fairlane_message_t *fairlane_forward(const char *function, fairlane_message_t *message);
/* Sets the task's error to FAIRLANE_ERROR_FAILED with `text`, and gives NULL. It frees nothing. */
fairlane_message_t *fairlane_fail(const char *text);

/* Takes `message`, calls a function of this tenant or "tenant/function", and waits for the reply, which you own. The
 * deadline is the soonest of `timeout_us` unless that is negative, the function's `timeout`, and the request's. */
fairlane_message_t *fairlane_call(const char *function, fairlane_message_t *message, int64_t timeout_us);
/* Likewise, but gives the call at once, so that several can be under way. */
fairlane_call_t *fairlane_start(const char *function, fairlane_message_t *message, int64_t timeout_us);
/* Takes `call`, and waits for its reply. */
fairlane_message_t *fairlane_wait(fairlane_call_t *call);
/* Takes `call`, which may be NULL, and discards its reply. The function may still run. */
void fairlane_abandon(fairlane_call_t *call);
/* Takes `message`, and sends it with no reply and no deadline. It arrives at most once. Waits while the receiver is
 * behind, or has yet to start. */
int fairlane_send(const char *function, fairlane_message_t *message);

/* An empty message, with room for `capacity` bytes. Waits for a buffer, up to the request's deadline. */
fairlane_message_t *fairlane_message_new(size_t capacity);
/* Likewise, with this body. */
fairlane_message_t *fairlane_message_copy_of(const void *bytes, size_t length);
/* Takes `message`, which may be NULL. */
void fairlane_message_free(fairlane_message_t *message);
/* Its body, to read and to write. No NUL ends it. For NULL these give NULL and 0, and leave the error as it is. */
uint8_t *fairlane_message_data(fairlane_message_t *message);
size_t fairlane_message_length(const fairlane_message_t *message);
/* Lengthen or cut its body, which may move it to a larger buffer. If they fail, it is as it was. What resizing adds is
 * not cleared: it holds what this tenant last left there. */
int fairlane_message_append(fairlane_message_t *message, const void *bytes, size_t length);
int fairlane_message_resize(fairlane_message_t *message, size_t length);
/* Drops its body and its headers, and keeps its buffer. */
void fairlane_message_clear(fairlane_message_t *message);
/* The value of the first header of that name, in any case, or NULL, which is no error. An HTTP request has ":method",
 * ":path", ":authority" and ":scheme" too. A value may hold any byte. */
const char *fairlane_message_header(const fairlane_message_t *message, const char *name);
/* The name of the header at `index`, or NULL past the last. Sets `*value`, unless `value` is NULL. */
const char *fairlane_message_header_at(const fairlane_message_t *message, size_t index, const char **value);
/* Adds one, after any of the same name. In a reply to the ingress, ":status" is the HTTP status. */
int fairlane_message_add_header(fairlane_message_t *message, const char *name, const char *value);

/* Waits, while the replica serves other requests. */
int fairlane_sleep(uint64_t duration_us);
/* Until the deadline of the call that this task serves, or FAIRLANE_NO_TIMEOUT if it serves none. */
int64_t fairlane_time_left_us(void);
/* Writes the W3C traceparent of the HTTP request that led to this task and gives 1, or gives 0 if none did. */
int fairlane_traceparent(char text[FAIRLANE_TRACEPARENT_SIZE]);

/* Accelerators; docs/accelerators-live.md explains them. These calls also work outside a task, and in a process that
 * is no function. An accelerator and its requests are for one thread. */

/* A way to one of the accelerators that the tenant lists, with memory that the node shares. */
typedef struct fairlane_accelerator fairlane_accelerator_t;
/* Buffers in that memory for input and output. It can be used again and again. */
typedef struct fairlane_accelerator_request fairlane_accelerator_request_t;

/* A key has 16, 24 or 32 bytes. For aes-ctr, the nonce is the first counter block, of 16. For aes-gcm it has 12, and
 * the tag covers the associated data too, which may be NULL and 0. */
typedef struct {
    const void *key;
    size_t key_size;
    const void *nonce;
    size_t nonce_size;
    const void *associated;
    size_t associated_size;
} fairlane_cipher_t;

/* In a function: opens one, with `memory` bytes for its requests. It blocks the replica, so do it once, at the start.
 */
fairlane_accelerator_t *fairlane_accelerator_open(const char *name, size_t memory);
/* Likewise in any other process, for the tenant whose `socket` that is. */
fairlane_accelerator_t *fairlane_accelerator_connect(const char *socket, const char *name, size_t memory);
/* Takes `accelerator`, which may be NULL. Its requests go on working, and its memory goes back with the last. */
void fairlane_accelerator_close(fairlane_accelerator_t *accelerator);
/* With room for up to 16 MiB of input. With stages, each one's output must fit, and takes that memory twice. */
fairlane_accelerator_request_t *fairlane_accelerator_request_new(fairlane_accelerator_t *accelerator,
                                                                 size_t input_capacity, size_t output_capacity);
/* Takes `request`, which may be NULL, or under way. */
void fairlane_accelerator_request_free(fairlane_accelerator_request_t *request);
/* Makes its input `length` bytes long, and gives them to be written before it is submitted. */
uint8_t *fairlane_accelerator_request_input(fairlane_accelerator_request_t *request, size_t length);
/* These copy what AES needs, for the next submission alone. With aes-gcm, what is encrypted ends with a 16-byte tag. */
int fairlane_accelerator_request_set_encryption(fairlane_accelerator_request_t *request,
                                                const fairlane_cipher_t *cipher);
int fairlane_accelerator_request_set_decryption(fairlane_accelerator_request_t *request,
                                                const fairlane_cipher_t *cipher);
/* Starts it. FAIRLANE_ERROR_BUSY says that every queue pair is full: wait for an earlier one, and try again. */
int fairlane_accelerator_request_submit(fairlane_accelerator_request_t *request);
/* Waits until it has ended; outside a task, that blocks the thread. Gives its output, which lasts until it is next
 * submitted, and sets `*length`. */
const uint8_t *fairlane_accelerator_request_wait(fairlane_accelerator_request_t *request, size_t *length);

/* Of the task's last error, or 0 and "" if it has had none. The text lasts until its next, or its end. */
int fairlane_error_kind(void);
const char *fairlane_error_text(void);

#ifdef __cplusplus
}
#endif

#endif
