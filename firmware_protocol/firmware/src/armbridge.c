#include "armbridge.h"

#include <math.h>
#include <string.h>

enum { HELLO = 0x01, MODE, LIMITS, FALLBACK, TARGET, EFFORT, READ, INFO = 0x11, HEALTH, STATE };
enum { OFF, RUN, HOLD, DAMP };
enum { NO_LIMITS = 0x04, WATCHDOG = 0x08, HARDWARE_FAULTS = 0xF0 };
enum { KIND, JOINT, SEQUENCE, TAG, DATA }; /* where the fields of a record begin */
enum { EVERY_JOINT = 0, ANSWER = 0x01 };
#define TURN 6.28318531f

typedef void (*sender)(ab_device *device, const uint8_t *record);

static float clip(float value, float most) { return value > most ? most : value < -most ? -most : value; }

static uint32_t now_us(const ab_device *device) { return device->hardware->micros(device->hardware->context); }

static uint8_t flags_of(const ab_joint *joint) {
    return (uint8_t)(joint->flags | (joint->sample.faults & HARDWARE_FAULTS));
}

static void enter(ab_joint *joint, uint8_t mode, uint32_t now) {
    const ab_effort none = {0, 0, 0};
    bool was_off = joint->mode == OFF;
    if (was_off && (mode != RUN || (flags_of(joint) & ~WATCHDOG))) return;
    /* A servo keeps its goal, which allows for its sag. RUN keeps whatever law was holding the arm. */
    if (was_off || (mode != RUN && mode != joint->mode && (joint->abilities & AB_TORQUE))) {
        joint->position = joint->sample.position;
        joint->velocity = 0;
        joint->effort = mode == HOLD ? joint->fallback : none;
        if (mode == DAMP) joint->effort.kd = joint->fallback.kd;
    }
    if (mode == RUN) {
        joint->fed_at_us = now;
        joint->flags &= (uint8_t)~WATCHDOG;
    }
    joint->mode = mode;
}

static float torque_of(const ab_joint *joint) {
    float error = joint->position - joint->sample.position;
    if (joint->abilities & AB_SINGLE_TURN) error -= TURN * floorf(error / TURN + 0.5f);
    float torque = joint->effort.torque + joint->effort.kp * error +
                   joint->effort.kd * (joint->velocity - joint->sample.velocity);
    return isnan(torque) ? 0 : clip(torque, joint->limit);
}

void ab_step(ab_device *device) {
    const ab_hardware *hardware = device->hardware;
    uint32_t now = now_us(device);
    for (uint8_t index = 0; index < device->count; index++) {
        ab_joint *joint = &device->joints[index];
        hardware->measure(hardware->context, index, &joint->sample);
        if (joint->mode == RUN && now - joint->fed_at_us > joint->watchdog_us) {
            enter(joint, HOLD, now);
            joint->flags |= WATCHDOG;
        }
        bool on = joint->mode != OFF;
        float torque = on && (joint->abilities & AB_TORQUE) ? torque_of(joint) : 0;
        hardware->drive(hardware->context, index, on, joint->position, torque);
    }
}

void ab_init(ab_device *device, const ab_hardware *hardware, ab_joint *joints, uint8_t count) {
    memset(device, 0, sizeof *device);
    device->hardware = hardware;
    device->joints = joints;
    device->count = count;
    device->encoder.send = hardware->send_byte;
    device->encoder.context = hardware->context;
    for (ab_joint *joint = joints; joint < joints + count; joint++) {
        memset(&joint->sample, 0, sizeof *joint - offsetof(ab_joint, sample));
        joint->sample.torque = joint->sample.temperature = joint->sample.voltage = NAN;
        joint->flags = NO_LIMITS;
    }
    ab_step(device);
}

static void answer(ab_device *device, const ab_joint *joint, uint8_t kind, uint8_t sequence, sender send) {
    uint8_t record[AB_RECORD_SIZE] = {kind, joint->id, sequence}, *data = record + DATA;
    const ab_sample *sample = &joint->sample;
    if (kind == INFO) {
        record[TAG] = AB_VERSION;
        data[0] = joint->abilities;
        ab_put_half(data + 2, joint->max_kp);
        ab_put_half(data + 4, joint->max_kd);
        ab_put_half(data + 6, joint->max_torque);
    } else if (kind == HEALTH) {
        ab_put_u32(data, now_us(device));
        ab_put_half(data + 4, sample->temperature);
        ab_put_half(data + 6, sample->voltage);
    } else {
        record[TAG] = joint->mode | flags_of(joint);
        ab_put_float(data, sample->position);
        ab_put_half(data + 4, sample->velocity);
        ab_put_half(data + 6, sample->torque);
    }
    send(device, record);
}

static bool take_effort(const ab_joint *joint, const uint8_t *data, ab_effort *effort) {
    float kp = ab_get_half(data), kd = ab_get_half(data + 2), torque = ab_get_float(data + 4);
    if (!isfinite(kp) || !isfinite(kd) || !isfinite(torque) || kp < 0 || kd < 0) return false;
    effort->kp = clip(kp, joint->max_kp);
    effort->kd = clip(kd, joint->max_kd);
    effort->torque = torque;
    return true;
}

static void take_target(ab_joint *joint, const uint8_t *record) {
    joint->target_position = ab_get_float(record + DATA);
    joint->target_velocity = ab_get_float(record + DATA + 4);
    joint->target_sequence = record[SEQUENCE];
    joint->has_target = isfinite(joint->target_position) && isfinite(joint->target_velocity);
}

/* A command counts only when both of its halves have come. */
static void take_command(ab_joint *joint, const uint8_t *record, uint32_t now) {
    bool paired = joint->has_target && joint->target_sequence == record[SEQUENCE];
    joint->has_target = false;
    if (!paired || joint->mode != RUN || !take_effort(joint, record + DATA, &joint->effort)) return;
    joint->position = joint->target_position;
    joint->velocity = joint->target_velocity;
    joint->fed_at_us = now;
}

static bool take_limits(ab_joint *joint, const uint8_t *data) {
    float limit = ab_get_float(data);
    uint32_t watchdog_ms = ab_get_u32(data + 4) & 0xFFFF;
    if (!isfinite(limit) || limit <= 0 || watchdog_ms == 0) return false;
    joint->limit = clip(limit, joint->max_torque);
    joint->watchdog_us = watchdog_ms * 1000;
    joint->flags &= (uint8_t)~NO_LIMITS;
    return true;
}

/* Returns the kind of the answer, or 0 for none. */
static uint8_t obey(ab_joint *joint, const uint8_t *record, uint32_t now) {
    switch (record[KIND]) {
    case HELLO: return INFO;
    case READ: return STATE;
    case LIMITS: return take_limits(joint, record + DATA) ? STATE : 0;
    case FALLBACK:
        return take_effort(joint, record + DATA, &joint->fallback) && (record[TAG] & ANSWER) ? STATE : 0;
    case TARGET: take_target(joint, record); return 0;
    case EFFORT: take_command(joint, record, now); return 0;
    case MODE:
        if (record[TAG] > DAMP) return 0;
        enter(joint, record[TAG], now);
        return STATE;
    default: return 0;
    }
}

static void handle(ab_device *device, const uint8_t *record, sender send) {
    uint8_t kind = record[KIND];
    bool to_all = record[JOINT] == EVERY_JOINT && (kind == HELLO || kind == MODE || kind == READ);
    for (ab_joint *joint = device->joints; joint < device->joints + device->count; joint++) {
        if (!to_all && record[JOINT] != joint->id) continue;
        if (kind == READ && record[TAG] == joint->id) answer(device, joint, HEALTH, record[SEQUENCE], send);
        uint8_t reply = obey(joint, record, now_us(device));
        if (reply) answer(device, joint, reply, record[SEQUENCE], send);
    }
}

static void send_serial(ab_device *device, const uint8_t *record) { ab_encode(&device->encoder, record); }

void ab_serial_receive(ab_device *device, uint8_t byte) {
    uint8_t records = ab_decode(&device->decoder, byte);
    for (uint8_t i = 0; i < records; i++) handle(device, device->decoder.bytes + i * AB_RECORD_SIZE, send_serial);
    ab_end_frame(&device->encoder);
}

static void send_can(ab_device *device, const uint8_t *record) {
    uint32_t id = 0;
    for (uint8_t i = 0; i < DATA; i++) id = id << 8 | record[i];
    device->hardware->send_can(device->hardware->context, id, record + DATA);
}

void ab_can_receive(ab_device *device, uint32_t extended_id, const uint8_t *data, uint8_t length) {
    uint8_t record[AB_RECORD_SIZE];
    if (length != AB_RECORD_SIZE - DATA) return;
    for (uint8_t i = 0; i < DATA; i++) record[i] = (uint8_t)(extended_id >> (24 - 8 * i));
    memcpy(record + DATA, data, length);
    handle(device, record, send_can);
}
