// Hobby PWM servos on an Uno, Nano or Mega, with or without a wire from each servo's potentiometer.
//
// In the arm file set `rate = 50`, under [bus] `driver = "native"` and `bitrate = 250000`, and for each
// joint `mode = "position"`. Power the servos from a supply of their own, and join the grounds.
//
// A servo with no feedback wire cannot say where it is. It is taken to be at `rest`, and when it is first
// switched on it goes there at full speed: put the arm there by hand beforehand.

#include <armbridge.h>

const long BITRATE = 250000;
const uint8_t NO_FEEDBACK = 0xFF;

// Angles are in radians from the middle of the travel. Measure the pulses and readings at its two ends.
struct HobbyServo {
  uint8_t pin;
  float travel, rest;
  int least_us, most_us;
  uint8_t feedback_pin;
  int least_reading, most_reading;
};

// The ids are 1, 2, 3... in this order. There is room for eight.
const HobbyServo SERVOS[] = {
    {3, PI, 0, 500, 2500, A0, 100, 900},
    {5, PI, 0, 500, 2500, A1, 100, 900},
    {6, PI, 0, 500, 2500, NO_FEEDBACK, 0, 0},
    {9, PI, 0, 500, 2500, NO_FEEDBACK, 0, 0},
};
const uint8_t COUNT = sizeof SERVOS / sizeof SERVOS[0];

const uint32_t STEP_US = 5000;
const float SMOOTHING = 0.3f;  // the share of each new reading that is believed
const uint16_t FRAME_US = 20000, LEAST_GAP_US = 100;
const uint8_t TICKS_PER_US = F_CPU / 8 / 1000000;

ab_joint joints[COUNT];
ab_device device;
float goals[COUNT];
volatile uint16_t pulses_us[COUNT];  // 0 leaves a servo limp

// Timer 1 sends the pulses one after another, and then waits out the rest of the frame.
ISR(TIMER1_COMPA_vect) {
  static uint8_t slot = COUNT;
  static uint16_t used_us;
  if (slot < COUNT) digitalWrite(SERVOS[slot].pin, LOW);
  slot = slot < COUNT ? slot + 1 : 0;
  uint16_t length_us;
  if (slot < COUNT) {
    length_us = pulses_us[slot];
    if (length_us) digitalWrite(SERVOS[slot].pin, HIGH);
  } else {
    length_us = used_us < FRAME_US ? FRAME_US - used_us : 0;
  }
  length_us = max(length_us, LEAST_GAP_US);
  used_us = slot < COUNT ? used_us + length_us : 0;
  OCR1A += length_us * TICKS_PER_US;
}

float angle_of(uint8_t index) {
  const HobbyServo &servo = SERVOS[index];
  if (servo.feedback_pin == NO_FEEDBACK) return goals[index];
  float reading = analogRead(servo.feedback_pin) - servo.least_reading;
  return (reading / (servo.most_reading - servo.least_reading) - 0.5f) * servo.travel;
}

void measure(void *, uint8_t index, ab_sample *sample) {
  float change = SMOOTHING * (angle_of(index) - sample->position);
  sample->position += change;
  sample->velocity += SMOOTHING * (change * (1e6f / STEP_US) - sample->velocity);
}

void drive(void *, uint8_t index, bool on, float position, float) {
  const HobbyServo &servo = SERVOS[index];
  if (on) goals[index] = constrain(position, -servo.travel / 2, servo.travel / 2);
  float share = goals[index] / servo.travel + 0.5f;
  uint16_t pulse_us = on ? servo.least_us + lround(share * (servo.most_us - servo.least_us)) : 0;
  noInterrupts();
  pulses_us[index] = pulse_us;
  interrupts();
}

uint32_t clock_us(void *) { return micros(); }

void send_byte(void *, uint8_t byte) { Serial.write(byte); }

const ab_hardware HARDWARE = {clock_us, measure, drive, send_byte, NULL, NULL};

void setup() {
  for (uint8_t index = 0; index < COUNT; index++) {
    pinMode(SERVOS[index].pin, OUTPUT);
    goals[index] = SERVOS[index].rest;
    joints[index].id = index + 1;
    joints[index].abilities = SERVOS[index].feedback_pin == NO_FEEDBACK ? 0 : AB_MEASURES_POSITION;
  }
  ab_init(&device, &HARDWARE, joints, COUNT);
  for (uint8_t step = 0; step < 50; step++) ab_step(&device);  // let the smoothing settle before anyone asks

  TCCR1A = 0;
  TCCR1B = _BV(CS11);
  TIMSK1 = _BV(OCIE1A);
  Serial.begin(BITRATE);
}

void loop() {
  static uint32_t stepped_at = micros();
  if (Serial.available()) ab_serial_receive(&device, Serial.read());
  if (micros() - stepped_at >= STEP_US) {
    stepped_at += STEP_US;
    ab_step(&device);
  }
}
