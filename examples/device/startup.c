/* The least that a Cortex-M needs before main(). Text and the exit status reach the host by semihosting. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern char data_start[], data_end[], data_image[], bss_start[], bss_end[], stack_top[];
extern void initialise_monitor_handles(void);
extern int main(int argc, char **argv);

void reset_handler(void) {
#ifdef __ARM_FP
    *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* CPACR: switch on the floating-point unit */
    __asm__ volatile("dsb\n isb");
#endif
    memcpy(data_start, data_image, (size_t)(data_end - data_start));
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    initialise_monitor_handles();
    const int status = main(0, NULL);
    fflush(stdout);
    _exit(status);
}

static void fault_handler(void) { _exit(3); }

__attribute__((section(".vectors"), used)) static const struct {
    void *stack;
    void (*handlers[3])(void); /* reset, NMI, hard fault */
} vectors = {stack_top, {reset_handler, fault_handler, fault_handler}};
