/* The device side of armbridge's native protocol: portable C99, with no heap and no globals.
 *
 * Describe the joints, fill in an ab_hardware and call ab_init. Then call ab_step steadily, and pass what
 * arrives to ab_serial_receive or ab_can_receive. No call may interrupt another on the same device.
 * Units are SI at the joint's output: rad and N m, or m and N.
 */
#ifndef ARMBRIDGE_H
#define ARMBRIDGE_H

#include "armbridge_wire.h"

#ifdef __cplusplus
extern "C" {
#endif

#define AB_VERSION 1

/* Abilities. A joint without AB_TORQUE is a servo with a position loop of its own. */
enum { AB_TORQUE = 0x01, AB_MEASURES_POSITION = 0x02, AB_SINGLE_TURN = 0x04 };

/* Faults that the hardware may report. They keep a joint from being switched on, and stop the host's run.
 * They do not switch a joint off, which would drop the arm: protecting the drive is up to `drive`. */
enum { AB_OVERHEAT = 0x10, AB_VOLTAGE = 0x20, AB_OVERCURRENT = 0x40, AB_ENCODER = 0x80 };

/* Position and velocity are required. The rest start as NaN, which means "not measured". */
typedef struct {
    float position, velocity, torque;
    float temperature; /* deg C */
    float voltage;
    uint8_t faults;
} ab_sample;

/* `index` counts the joints given to ab_init. Either `send_byte` or `send_can` may be NULL. */
typedef struct {
    uint32_t (*micros)(void *context); /* may wrap round */
    void (*measure)(void *context, uint8_t index, ab_sample *sample);
    /* A joint with AB_TORQUE applies `torque`, and any other goes to `position`. */
    void (*drive)(void *context, uint8_t index, bool on, float position, float torque);
    ab_send_byte send_byte;
    void (*send_can)(void *context, uint32_t extended_id, const uint8_t data[8]);
    void *context;
} ab_hardware;

typedef struct {
    float kp, kd, torque;
} ab_effort;

typedef struct {
    /* Yours to set. The greatest gains are those that your rate of ab_step keeps stable. */
    uint8_t id; /* 1 to 255 */
    uint8_t abilities;
    float max_kp, max_kd, max_torque;

    /* The library's. */
    ab_sample sample;
    uint8_t mode, flags;
    float limit;
    uint32_t watchdog_us, fed_at_us;
    float position, velocity;
    ab_effort effort, fallback;
    bool has_target;
    uint8_t target_sequence;
    float target_position, target_velocity;
} ab_joint;

typedef struct {
    const ab_hardware *hardware;
    ab_joint *joints;
    uint8_t count;
    ab_decoder decoder;
    ab_encoder encoder;
} ab_device;

/* Switches every joint off. `hardware` and `joints` must outlive `device`. */
void ab_init(ab_device *device, const ab_hardware *hardware, ab_joint *joints, uint8_t count);

/* Measures, checks the watchdog, closes the PD loop and drives. For torque joints, call it at 1 kHz or more. */
void ab_step(ab_device *device);

void ab_serial_receive(ab_device *device, uint8_t byte);

/* For classic data frames with a 29-bit id. */
void ab_can_receive(ab_device *device, uint32_t extended_id, const uint8_t *data, uint8_t length);

#ifdef __cplusplus
}
#endif
#endif
