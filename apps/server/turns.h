// Engines that would need more threads than there are cores take turns. An engine's threads spin while they wait for
// each other, so two at once would each run at far less than half speed.
#ifndef SERVER_TURNS_H
#define SERVER_TURNS_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct server_turns {
    pthread_mutex_t lock;
    pthread_cond_t moved;
    uint64_t next_ticket;
    uint64_t current_ticket;
    double last_piece; // the seconds that the latest holder's longest piece of work took
} server_turns;

// One thread's place. Start it as {turns}; with NULL there, the calls below do nothing.
typedef struct server_turn {
    server_turns *turns;
    bool is_held;
    double end; // from when it gives way to others
    double piece_start;
    double longest_piece;
} server_turn;

void server_turns_init(server_turns *turns);
void server_turns_release(server_turns *turns);

// Call it before each piece of work, such as a step. It blocks while the cores are another's. A turn lasts as long as
// the other's piece did, so short steps get their half of the time beside a long transcription.
void server_take_turn(server_turn *turn);

// Call it when there is no more work.
void server_end_turn(server_turn *turn);

#endif
