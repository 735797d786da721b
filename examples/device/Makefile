# make host       train a DQN on this machine
# make cortex-m4  the same on an emulated microcontroller with 256 KB of RAM
# make cortex-m0  train a StreamAC on one with 32 KB and no FPU, which takes a minute or two
# On Debian, those two need: apt install gcc-arm-none-eabi qemu-system-arm
PYTHON ?= python
BUILD ?= build
FLAGS = -std=c99 -O2 -Wall -Wextra -Werror $(CFLAGS)
BARE = -nostartfiles --specs=nano.specs --specs=rdimon.specs -Wl,--gc-sections,--defsym=flash_size=256K
M4 = -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16 -Wl,--defsym=ram_size=256K,--defsym=stack_size=8K
M0 = -mcpu=cortex-m0plus -Wl,--defsym=ram_size=32K,--defsym=stack_size=4K
QEMU = qemu-system-arm -nic none -display none -monitor none -serial none -semihosting

.PHONY: host cortex-m4 cortex-m0
.PRECIOUS: $(BUILD)/%/brain.c

host: $(BUILD)/game
	$<

cortex-m4: $(BUILD)/m4.elf
	arm-none-eabi-size $<
	$(QEMU) -machine mps2-an386 -kernel $<

cortex-m0: $(BUILD)/m0.elf
	arm-none-eabi-size $<
	$(QEMU) -machine microbit -global nrf51-soc.sram-size=32768 -kernel $<

$(BUILD)/%/brain.c: make_brain.py
	$(PYTHON) make_brain.py $* $@

$(BUILD)/game: game.c $(BUILD)/dqn/brain.c
	$(CC) $(FLAGS) -I$(BUILD)/dqn $^ -lm -o $@

$(BUILD)/m4.elf: game.c startup.c $(BUILD)/dqn/brain.c firmware.ld
	arm-none-eabi-gcc $(FLAGS) -I$(BUILD)/dqn $(M4) $(BARE) -T firmware.ld $(filter %.c,$^) -lm -o $@

$(BUILD)/m0.elf: game.c startup.c $(BUILD)/stream/brain.c firmware.ld
	arm-none-eabi-gcc $(FLAGS) -I$(BUILD)/stream $(M0) $(BARE) -T firmware.ld $(filter %.c,$^) -lm -o $@
