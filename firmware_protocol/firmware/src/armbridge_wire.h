/* Records, numbers and serial framing of the native protocol. SPEC.md defines them. */
#ifndef ARMBRIDGE_WIRE_H
#define ARMBRIDGE_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define AB_RECORD_SIZE 12
#define AB_MOST_RECORDS 16
#define AB_LARGEST_HALF 65504.0f

/* Little-endian fields. A half is rounded to nearest even, and a finite one saturates. */
uint32_t ab_get_u32(const uint8_t *field);
float ab_get_float(const uint8_t *field);
float ab_get_half(const uint8_t *field);
void ab_put_u32(uint8_t *field, uint32_t value);
void ab_put_float(uint8_t *field, float value);
void ab_put_half(uint8_t *field, float value);

/* Start it zeroed. */
typedef struct {
    uint8_t bytes[AB_MOST_RECORDS * AB_RECORD_SIZE + 2];
    uint8_t length;
    uint16_t crc;
    bool escaped;
    bool spoilt;
} ab_decoder;

/* Takes one byte. If it ends a good frame, returns how many records are in `bytes` until the next call. */
uint8_t ab_decode(ab_decoder *decoder, uint8_t byte);

typedef void (*ab_send_byte)(void *context, uint8_t byte);

/* Sends as it goes, so it needs no buffer. Set `send` and `context`, and zero the rest. */
typedef struct {
    ab_send_byte send;
    void *context;
    uint16_t crc;
    uint8_t records;
} ab_encoder;

/* Adds a record, opening a frame if none is open and closing it if it is full. */
void ab_encode(ab_encoder *encoder, const uint8_t record[AB_RECORD_SIZE]);

/* Closes the frame, if one is open. */
void ab_end_frame(ab_encoder *encoder);

#ifdef __cplusplus
}
#endif
#endif
