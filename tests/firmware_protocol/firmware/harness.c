/* Runs the firmware on the host from a script on standard input. Each line gets one line back.
 *
 *   D hex                  the records that a bare decoder finds in these bytes
 *   H hex                  floats to halves          F hex    halves to floats
 *   S hex                  serial bytes in, serial bytes out
 *   C hex                  a CAN id (4 bytes) and its data in, ids and data out
 *   T micros position velocity torque temperature faults     a step; gives on, position, torque per joint
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "armbridge.h"

#define COUNT 18 /* more than one serial frame can answer for */

static unsigned long now;
static ab_sample world = {0, 0, 0, 30, 24, 0};
static bool showing_drives;

static void show(const uint8_t *bytes, size_t count) {
    while (count--) printf("%02x", *bytes++);
}

static uint32_t micros(void *context) { return (void)context, (uint32_t)now; }

static void measure(void *context, uint8_t index, ab_sample *sample) { (void)context, (void)index, *sample = world; }

static void drive(void *context, uint8_t index, bool on, float position, float torque) {
    (void)context, (void)index;
    if (showing_drives) printf("%d %.9g %.9g ", on, position, torque);
}

static void send_byte(void *context, uint8_t byte) { (void)context, show(&byte, 1); }

static void send_can(void *context, uint32_t id, const uint8_t data[8]) {
    (void)context, printf("%08lx", (unsigned long)id), show(data, 8);
}

int main(int count, char **arguments) {
    static const ab_hardware hardware = {micros, measure, drive, send_byte, send_can, NULL};
    static char line[1 << 20];
    static ab_joint joints[COUNT];
    static ab_device device;
    static ab_decoder decoder;
    for (int i = 0; i < COUNT; i++) {
        joints[i].id = (uint8_t)(i + 1);
        joints[i].abilities = (uint8_t)(count > 1 ? atoi(arguments[1]) : AB_TORQUE | AB_MEASURES_POSITION);
        joints[i].max_kp = joints[i].max_kd = joints[i].max_torque = AB_LARGEST_HALF;
        if (count > 2) joints[i].max_kp = joints[i].max_kd = joints[i].max_torque = (float)atof(arguments[2]);
    }
    ab_init(&device, &hardware, joints, COUNT);
    showing_drives = true;

    for (; fgets(line, sizeof line, stdin); puts("")) {
        if (line[0] == 'T') {
            sscanf(line + 1, "%lu %f %f %f %f %hhu", &now, &world.position, &world.velocity, &world.torque,
                   &world.temperature, &world.faults);
            ab_step(&device);
            continue;
        }
        size_t size = (strlen(line) - 3) / 2;
        uint8_t *bytes = malloc(size), field[4]; /* on the heap, so that the sanitizer knows its end */
        for (size_t i = 0; i < size; i++) {
            char digits[3] = {line[2 + 2 * i], line[3 + 2 * i], 0};
            bytes[i] = (uint8_t)strtoul(digits, NULL, 16);
        }
        if (line[0] == 'C') {
            uint8_t id[4] = {bytes[3], bytes[2], bytes[1], bytes[0]};
            ab_can_receive(&device, ab_get_u32(id), bytes + 4, (uint8_t)(size - 4));
        }
        for (size_t i = 0; i < size; i++) {
            if (line[0] == 'D') show(decoder.bytes, AB_RECORD_SIZE * (size_t)ab_decode(&decoder, bytes[i]));
            if (line[0] == 'S') ab_serial_receive(&device, bytes[i]);
            if (line[0] == 'H' && i % 4 == 0) ab_put_half(field, ab_get_float(bytes + i)), show(field, 2);
            if (line[0] == 'F' && i % 2 == 0) ab_put_float(field, ab_get_half(bytes + i)), show(field, 4);
        }
        free(bytes);
    }
    return 0;
}
