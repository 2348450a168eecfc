/* Firmware for the simulated system. Each line of its input asks for a run, which it reports as JSON:

       PROGRAM poll|interrupt|step TIMEOUT CYCLE_LIMIT INPUTS_IN_HEX

   The CPU's memory acts as a cache that never evicts or refills on its own, so the results are right only if
   the driver cleans and invalidates all that it must. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "c_driver_system.h"
#include "programs.h"
#include "tilewright_driver.h"

#define MAX_TENSORS 64
/* The clock wraps early in the first run. */
#define CLOCK_START (UINT32_MAX - 500u)

static tw_device device;
static uint8_t workspace[1 << 20], first_input[1 << 16];
static unsigned interrupts, status_reads;

/* All buffers are static, so they lie close to the workspace. */
static uint32_t bus_address(const void *data)
{
    return (uint32_t)((uintptr_t)data - (uintptr_t)workspace / 64 * 64 + SYSTEM_MEMORY_BYTES / 2);
}

static uint32_t read_register(void *context, uint32_t offset)
{
    (void)context;
    status_reads += offset == TW_REG_STATUS;
    return system_read(offset);
}

static void write_register(void *context, uint32_t offset, uint32_t value)
{
    (void)context;
    system_write(offset, value);
}

static uint32_t now(void *context)
{
    (void)context;
    return CLOCK_START + system_cycles();
}

static void wait_for_interrupt(void *context, uint32_t ticks)
{
    while (ticks-- && !system_irq()) system_tick();
    for (; system_irq(); interrupts++) tw_interrupt(context);
}

static bool to_bus(void *context, const void *data, size_t bytes, uint32_t *address)
{
    (void)context;
    *address = bus_address(data);
    return *address + bytes <= SYSTEM_MEMORY_BYTES;
}

static void clean(void *context, const void *data, size_t bytes)
{
    (void)context;
    memcpy(system_memory() + bus_address(data), data, bytes);
}

static void invalidate(void *context, void *data, size_t bytes)
{
    (void)context;
    memcpy(data, system_memory() + bus_address(data), bytes);
}

static void require(tw_error error)
{
    if (!error) return;
    fprintf(stderr, "%s\n", tw_error_text(error));
    exit(1);
}

/* Stands for any host step: the tests' one negates bytes. */
static void negate_on_host(const tw_program *program, const tw_memory *memory, uint32_t step)
{
    tw_tensor from, to;
    require(tw_get_binding(program, step, 0, &from));
    require(tw_get_binding(program, step, 1, &to));
    const int8_t *input = memory->tensors[from.number].data;
    int8_t *output = memory->tensors[to.number].data;
    for (uint32_t at = 0; at < to.bytes; at++) output[at] = (int8_t)-input[at];
}

/* Also takes a snapshot in the middle of each kernel. */
static tw_error run_by_steps(const tw_program *program, const tw_memory *memory, uint32_t timeout,
                             tw_counters *midway)
{
    tw_error error = TW_OK;
    for (uint32_t step = 0; !error && step < program->step_count; step++) {
        error = tw_start(&device, program, memory, step);
        if (error == TW_ERROR_HOST_STEP) {
            negate_on_host(program, memory, step);
            error = TW_OK;
        } else if (!error) {
            for (int cycle = 0; cycle < 1000; cycle++) system_tick();
            tw_read_counters(&device, midway);
            error = tw_wait(&device, timeout);
        }
    }
    return error;
}

static void print_counters(const char *key, const tw_counters *counters)
{
    printf("\"%s\": {", key);
    for (uint32_t index = 0; index < TW_REG_COUNTER_COUNT; index++)
        printf("%s\"%s\": %u", index ? ", " : "", tw_counter_name(index), (unsigned)counters->value[index]);
    printf("}, ");
}

static void run(unsigned which, const char *mode, uint32_t timeout)
{
    tw_buffer tensors[MAX_TENSORS] = {{NULL, 0}};
    tw_memory memory = {tensors, MAX_TENSORS, {workspace, sizeof workspace}};
    tw_counters midway = {{0}}, counters;
    tw_program program;
    tw_tensor tensor;

    memset(workspace, 0x5a, sizeof workspace);
    tw_error error = tw_load(&device, &program, programs[which].file, programs[which].bytes);
    /* A buffer of the caller's own, at an odd address. */
    if (program.input_count == 1 && program.output_count == 1)
        tensors[0] = (tw_buffer){first_input + 1, sizeof first_input - 1};
    if (!error) require(tw_place(&program, &memory, NULL));
    for (uint32_t index = 0; !tw_get_input(&program, index, &tensor); index++)
        for (uint32_t at = 0; at < tensor.bytes; at++)
            if (scanf("%2hhx", (unsigned char *)tensors[tensor.number].data + at) != 1) exit(1);

    interrupts = status_reads = 0;
    uint32_t started = system_cycles();
    if (!error && !strcmp(mode, "step"))
        error = run_by_steps(&program, &memory, timeout, &midway);
    else if (!error)
        error = tw_run(&device, &program, &memory, timeout);

    printf("{\"error\": \"%s\", \"fault\": \"%s\", \"pc\": %u, \"step\": %u, \"elapsed\": %u, ",
           tw_error_text(error), tw_fault_name(device.fault), (unsigned)device.fault_pc,
           (unsigned)device.step, (unsigned)(system_cycles() - started));
    printf("\"interrupts\": %u, \"status_reads\": %u, \"irq\": %d, \"open_bursts\": %u, ", interrupts,
           status_reads, system_irq(), system_open_bursts());
    tw_read_counters(&device, &counters);
    print_counters("counters", &counters);
    print_counters("midway", &midway);
    printf("\"outputs\": \"");
    for (uint32_t index = 0; !tw_get_output(&program, index, &tensor); index++)
        for (uint32_t at = 0; at < tensor.bytes; at++)
            printf("%02x", ((uint8_t *)tensors[tensor.number].data)[at]);
    printf("\"}\n");
}

int main(void)
{
    tw_port port = {&device, read_register, write_register, now, NULL, to_bus, clean, invalidate};
    unsigned which, timeout, cycle_limit;
    char mode[16];

    system_reset();
    /* Only once, so that each run finds the machine as the one before left it. */
    require(tw_open(&device, &port));
    while (scanf("%u %15s %u %u", &which, mode, &timeout, &cycle_limit) == 4) {
        device.port.wait_for_interrupt = strcmp(mode, "interrupt") ? NULL : wait_for_interrupt;
        device.cycle_limit = cycle_limit;
        run(which, mode, timeout);
    }
    return 0;
}
