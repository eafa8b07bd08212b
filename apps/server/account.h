// The memory that a call holds for its client, counted against a pool that it shares with other calls.
#ifndef SERVER_ACCOUNT_H
#define SERVER_ACCOUNT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    SERVER_POOL_LIMIT = 1 << 30,
    SERVER_ALLOWANCE = 1 << 20, // a call may hold this much of a full pool, so that large ones starve no small one
};

typedef struct server_account {
    atomic_uint_fast64_t *pool;
    uint64_t held;
    uint64_t refused; // what it would have held, had there been room; or 0
} server_account;

// Whether a charge would succeed now. A false is noted in `refused`.
bool server_has_room(server_account *account, uint64_t size);

// It lasts until the refund. False has charged nothing.
bool server_charge(server_account *account, uint64_t size);

// Of all that it holds.
void server_refund(server_account *account);

#endif
