/* A simulated system for C programs: the Verilated accelerator and its memory. */
#include <stdint.h>

#define SYSTEM_MEMORY_BYTES (1u << 26)

#ifdef __cplusplus
extern "C" {
#endif

void system_reset(void);
void system_tick(void);
uint32_t system_cycles(void);
int system_irq(void);
uint32_t system_read(uint32_t offset);
void system_write(uint32_t offset, uint32_t value);
uint8_t *system_memory(void);
/* Bursts that the memory has accepted and not completed. */
unsigned system_open_bursts(void);

#ifdef __cplusplus
}
#endif
