// Charges and refunds.
#include "server/account.h"

static bool fits(server_account *account, uint64_t pooled, uint64_t size) {
    bool has_room = pooled + size <= SERVER_POOL_LIMIT || account->held + size <= SERVER_ALLOWANCE;
    account->refused = has_room ? account->refused : account->held + size;
    return has_room;
}

bool server_has_room(server_account *account, uint64_t size) {
    return fits(account, *account->pool, size);
}

bool server_charge(server_account *account, uint64_t size) {
    uint_fast64_t pooled = *account->pool;
    while (fits(account, pooled, size)) {
        if (atomic_compare_exchange_weak(account->pool, &pooled, pooled + size)) {
            account->held += size;
            return true;
        }
    }
    return false;
}

void server_refund(server_account *account) {
    *account->pool -= account->held;
    account->held = 0;
}
