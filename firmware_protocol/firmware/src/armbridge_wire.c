#include "armbridge_wire.h"

#include <string.h>

enum { END = 0xC0, ESCAPE = 0xDB, ESCAPED_END = 0xDC, ESCAPED_ESCAPE = 0xDD };
#define CRC_START 0xFFFFu

typedef char float_must_be_ieee_single[sizeof(float) == 4 ? 1 : -1];

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

uint32_t ab_get_u32(const uint8_t *field) {
    return field[0] | (uint32_t)field[1] << 8 | (uint32_t)field[2] << 16 | (uint32_t)field[3] << 24;
}

void ab_put_u32(uint8_t *field, uint32_t value) {
    for (uint8_t i = 0; i < 4; i++, value >>= 8) field[i] = (uint8_t)value;
}

float ab_get_float(const uint8_t *field) { return float_of(ab_get_u32(field)); }

void ab_put_float(uint8_t *field, float value) { ab_put_u32(field, bits_of(value)); }

float ab_get_half(const uint8_t *field) {
    uint32_t magnitude = field[0] | (uint32_t)(field[1] & 0x7F) << 8;
    float value;
    if (magnitude < 0x0400) {
        value = (float)magnitude * (1.0f / 16777216.0f); /* subnormal: steps of 2^-24 */
    } else {
        /* Move the exponent from a bias of 15 to one of 127, or infinity and NaN to theirs. */
        value = float_of((magnitude << 13) + (magnitude < 0x7C00 ? 0x38000000u : 0x70000000u));
    }
    return field[1] & 0x80 ? -value : value;
}

void ab_put_half(uint8_t *field, float value) {
    uint32_t bits = bits_of(value), magnitude = bits & 0x7FFFFFFFu, half;
    if (magnitude >= 0x7F800000u) {
        half = magnitude == 0x7F800000u ? 0x7C00 : 0x7E00;
    } else if (magnitude >= bits_of(AB_LARGEST_HALF)) {
        half = 0x7BFF;
    } else if (magnitude < 0x38800000u) {
        /* Subnormal. Floats near 0.5 are 2^-24 apart, so the addition does the rounding. */
        half = bits_of(float_of(magnitude) + 0.5f) - bits_of(0.5f);
    } else {
        half = (magnitude - 0x38000000u + 0x0FFF + (magnitude >> 13 & 1)) >> 13;
    }
    field[0] = (uint8_t)half;
    field[1] = (uint8_t)(half >> 8 | (bits >> 24 & 0x80));
}

/* CRC-16/CCITT-FALSE, a byte at a time with no table. */
static uint16_t crc_with(uint16_t crc, uint8_t byte) {
    unsigned x = (unsigned)(crc >> 8 ^ byte);
    x ^= x >> 4;
    return (uint16_t)((unsigned)crc << 8 ^ x << 12 ^ x << 5 ^ x);
}

uint8_t ab_decode(ab_decoder *decoder, uint8_t byte) {
    if (byte == END) {
        bool whole = !decoder->spoilt && !decoder->escaped && decoder->length % AB_RECORD_SIZE == 2;
        uint8_t records = (uint8_t)(whole && decoder->crc == 0 ? decoder->length / AB_RECORD_SIZE : 0);
        decoder->length = 0;
        decoder->escaped = decoder->spoilt = false;
        return records;
    }
    if (decoder->escaped) {
        decoder->escaped = false;
        if (byte != ESCAPED_END && byte != ESCAPED_ESCAPE) decoder->spoilt = true;
        byte = byte == ESCAPED_END ? END : ESCAPE;
    } else if (byte == ESCAPE) {
        decoder->escaped = true;
        return 0;
    }
    if (decoder->length == sizeof decoder->bytes) {
        decoder->spoilt = true;
        return 0;
    }
    decoder->crc = crc_with(decoder->length ? decoder->crc : CRC_START, byte);
    decoder->bytes[decoder->length++] = byte;
    return 0;
}

static void send_escaped(ab_encoder *encoder, uint8_t byte) {
    if (byte == END || byte == ESCAPE) {
        encoder->send(encoder->context, ESCAPE);
        byte = byte == END ? ESCAPED_END : ESCAPED_ESCAPE;
    }
    encoder->send(encoder->context, byte);
}

void ab_encode(ab_encoder *encoder, const uint8_t record[AB_RECORD_SIZE]) {
    if (encoder->records == 0) {
        encoder->send(encoder->context, END);
        encoder->crc = CRC_START;
    }
    for (uint8_t i = 0; i < AB_RECORD_SIZE; i++) {
        encoder->crc = crc_with(encoder->crc, record[i]);
        send_escaped(encoder, record[i]);
    }
    if (++encoder->records == AB_MOST_RECORDS) ab_end_frame(encoder);
}

void ab_end_frame(ab_encoder *encoder) {
    if (encoder->records == 0) return;
    send_escaped(encoder, (uint8_t)(encoder->crc >> 8));
    send_escaped(encoder, (uint8_t)encoder->crc);
    encoder->send(encoder->context, END);
    encoder->records = 0;
}
