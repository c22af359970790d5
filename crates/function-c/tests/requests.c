/* A client of the accelerator "aes", which is aes-gcm, for the tests of a whole node. With a socket as its argument it
 * is an outside process, which seals a text and writes that out. Without, it is a function that seals each request. */
#include <fairlane_function.h>
#include <stdio.h>

enum { MEMORY = 1 << 20, TAG = 16 };

static const fairlane_cipher_t CIPHER = {"0123456789abcdef", 16, "twelve bytes", 12, "head", 4};

static const uint8_t *run(fairlane_accelerator_request_t *request, int decrypts, const uint8_t *bytes, size_t *length)
{
    uint8_t *input = fairlane_accelerator_request_input(request, *length);
    for (size_t at = 0; input && at < *length; at++)
        input[at] = bytes[at];
    if (!input ||
        (decrypts ? fairlane_accelerator_request_set_decryption
                  : fairlane_accelerator_request_set_encryption)(request, &CIPHER) ||
        fairlane_accelerator_request_submit(request))
        return NULL;
    return fairlane_accelerator_request_wait(request, length);
}

static fairlane_message_t *seal(fairlane_message_t *message, void *aes)
{
    size_t length = fairlane_message_length(message);
    fairlane_accelerator_request_t *request = fairlane_accelerator_request_new(aes, length, length + TAG);
    const uint8_t *sealed = request ? run(request, 0, fairlane_message_data(message), &length) : NULL;
    fairlane_message_t *reply = sealed ? fairlane_message_copy_of(sealed, length) : NULL;
    fairlane_accelerator_request_free(request);
    fairlane_message_free(message);
    return reply;
}

static int outside(const char *socket)
{
    if (fairlane_accelerator_connect(socket, "other", MEMORY) || fairlane_error_kind() != FAIRLANE_ERROR_UNKNOWN)
        return 2;
    fairlane_accelerator_t *aes = fairlane_accelerator_connect(socket, "aes", MEMORY);
    fairlane_accelerator_request_t *request = fairlane_accelerator_request_new(aes, 64, 64);
    fairlane_accelerator_close(aes);
    size_t length = 5;
    const uint8_t *sealed = run(request, 0, (const uint8_t *)"hello", &length);
    if (!sealed || fwrite(sealed, 1, length, stdout) != length)
        return 3;
    const uint8_t *opened = run(request, 1, sealed, &length);
    if (!opened || length != 5 || opened[0] != 'h')
        return 4;
    if (fairlane_accelerator_request_input(request, 65) || fairlane_error_kind() != FAIRLANE_ERROR_TOO_LARGE)
        return 5;
    fairlane_accelerator_request_free(request);
    return fairlane_accelerator_request_submit(NULL) == -1 ? 0 : 6;
}

int main(int count, char **arguments)
{
    return count > 1 ? outside(arguments[1]) : fairlane_serve(seal, fairlane_accelerator_open("aes", MEMORY));
}
