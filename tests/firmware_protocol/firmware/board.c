/* An Uno in simavr, no faster than real time, with its UART on a pty and the example's four servos.
 *
 * It prints the pty's name. For each byte on standard input it prints the pulse on each servo's pin in
 * microseconds, 0 if the pulses have stopped, and it ends with its input. A servo follows its pulses at
 * once, and the first two turn a potentiometer.
 */
#include <fcntl.h>
#include <pty.h>
#include <simavr/avr_adc.h>
#include <simavr/avr_ioport.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define MHZ 16
#define SERVOS 4
#define UART(line) avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), line)

static avr_t *avr;
static int wire, uart_has_room = 1;
static struct servo {
    char port;
    int bit;
    avr_cycle_count_t rose, pulse_us;
} servos[SERVOS] = {{'D', 3, 0, 0}, {'D', 5, 0, 0}, {'D', 6, 0, 0}, {'B', 1, 0, 0}};

static void turn_potentiometer(int index, double pulse_us) {
    double reading = 100 + (pulse_us - 500) * 800 / 2000;
    avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_ADC_GETIRQ, index), (uint32_t)((reading + 0.5) * 5000 / 1023));
}

static void on_pin(avr_irq_t *irq, uint32_t high, void *which) {
    struct servo *servo = which;
    if (high == irq->value) return;
    if (high) {
        servo->rose = avr->cycle;
    } else if (servo->rose) {
        servo->pulse_us = (avr->cycle - servo->rose) / MHZ;
        if (servo - servos < 2) turn_potentiometer((int)(servo - servos), (double)servo->pulse_us);
    }
}

static void on_byte(avr_irq_t *irq, uint32_t value, void *unused) {
    unsigned char byte = (unsigned char)value;
    if (write(wire, &byte, 1) < 0) return; /* nobody is reading */
}

static void on_flow(avr_irq_t *irq, uint32_t value, void *room) { uart_has_room = room != NULL; }

static double wall_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

int main(int count, char **arguments) {
    static elf_firmware_t firmware;
    FILE *report = fdopen(dup(STDOUT_FILENO), "w");
    dup2(STDERR_FILENO, STDOUT_FILENO); /* simavr chatters */
    if (count != 2 || elf_read_firmware(arguments[1], &firmware)) return 1;
    firmware.frequency = MHZ * 1000000;
    firmware.vcc = firmware.avcc = firmware.aref = 5000;
    avr = avr_make_mcu_by_name("atmega328p");
    avr_init(avr);
    avr_load_firmware(avr, &firmware);

    int client;
    struct termios raw = {0};
    cfmakeraw(&raw);
    if (openpty(&wire, &client, NULL, &raw, NULL)) return 1;
    fcntl(wire, F_SETFL, O_NONBLOCK);
    fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);

    uint32_t no_flags = 0;
    avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &no_flags);
    avr_irq_register_notify(UART(UART_IRQ_OUTPUT), on_byte, NULL);
    avr_irq_register_notify(UART(UART_IRQ_OUT_XON), on_flow, &wire);
    avr_irq_register_notify(UART(UART_IRQ_OUT_XOFF), on_flow, NULL);
    for (struct servo *servo = servos; servo < servos + SERVOS; servo++) {
        avr_irq_register_notify(avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ(servo->port), servo->bit), on_pin, servo);
    }
    turn_potentiometer(0, 1700);
    turn_potentiometer(1, 1200);
    fprintf(report, "%s\n", ttyname(client));

    for (unsigned char byte; fflush(report) == 0;) {
        double due = wall_us() + 1000;
        for (avr_cycle_count_t end = avr->cycle + 1000 * MHZ; avr->cycle < end;) {
            if (avr_run(avr) == cpu_Crashed) return 1;
        }
        while (uart_has_room && read(wire, &byte, 1) == 1) avr_raise_irq(UART(UART_IRQ_INPUT), byte);
        ssize_t asked = read(STDIN_FILENO, &byte, 1);
        if (asked == 0) break;
        for (int i = 0; asked == 1 && i < SERVOS; i++) {
            int stopped = avr->cycle - servos[i].rose > 30000 * MHZ;
            fprintf(report, "%d%c", stopped ? 0 : (int)servos[i].pulse_us, i + 1 < SERVOS ? ' ' : '\n');
        }
        double spare = due - wall_us();
        if (spare > 0) usleep((useconds_t)spare);
    }
    return 0;
}
