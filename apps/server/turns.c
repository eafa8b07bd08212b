// Turns on the cores, in the order that they were asked for.
#include "server/turns.h"

#include <math.h>

#include "common/common.h"

void server_turns_init(server_turns *turns) {
    *turns = (server_turns){0};
    pthread_mutex_init(&turns->lock, NULL);
    pthread_cond_init(&turns->moved, NULL);
}

void server_turns_release(server_turns *turns) {
    pthread_cond_destroy(&turns->moved);
    pthread_mutex_destroy(&turns->lock);
}

// Needs the lock.
static void give_way(server_turn *turn) {
    server_turns *turns = turn->turns;
    turns->last_piece = fmax(turn->longest_piece, app_seconds() - turn->piece_start);
    turns->current_ticket++;
    turn->is_held = false;
    pthread_cond_broadcast(&turns->moved);
}

// Needs the lock.
static void wait_in_line(server_turn *turn) {
    server_turns *turns = turn->turns;
    uint64_t ticket = turns->next_ticket++;
    bool must_wait = ticket != turns->current_ticket;
    while (ticket != turns->current_ticket) {
        pthread_cond_wait(&turns->moved, &turns->lock);
    }
    turn->is_held = true;
    turn->end = app_seconds() + (must_wait ? turns->last_piece : 0);
    turn->longest_piece = 0;
}

void server_take_turn(server_turn *turn) {
    server_turns *turns = turn->turns;
    if (!turns) {
        return;
    }

    pthread_mutex_lock(&turns->lock);
    double now = app_seconds();
    bool others_wait = turns->next_ticket > turns->current_ticket + 1;
    if (turn->is_held && others_wait && now >= turn->end) {
        give_way(turn);
    }
    if (turn->is_held) {
        turn->longest_piece = others_wait ? fmax(turn->longest_piece, now - turn->piece_start) : 0;
    } else {
        wait_in_line(turn);
    }
    turn->piece_start = app_seconds();
    pthread_mutex_unlock(&turns->lock);
}

void server_end_turn(server_turn *turn) {
    if (turn->is_held) {
        pthread_mutex_lock(&turn->turns->lock);
        give_way(turn);
        pthread_mutex_unlock(&turn->turns->lock);
    }
}
