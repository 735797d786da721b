# make host       train on this machine
# make cortex-m4  train on an emulated microcontroller (Debian: apt install gcc-arm-none-eabi qemu-system-arm)
PYTHON ?= python
BUILD ?= build
FLAGS = -std=c99 -O2 -Wall -Wextra -Werror -I$(BUILD)
M4 = -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16
BARE = -nostartfiles --specs=nano.specs --specs=rdimon.specs -T cortex-m4.ld -Wl,--gc-sections

.PHONY: host cortex-m4

host: $(BUILD)/game
	$<

cortex-m4: $(BUILD)/firmware.elf
	arm-none-eabi-size $<
	qemu-system-arm -machine mps2-an386 -nic none -display none -monitor none -serial none -semihosting -kernel $<

$(BUILD)/brain.c: make_brain.py
	mkdir -p $(BUILD)
	$(PYTHON) make_brain.py $@

$(BUILD)/game: game.c $(BUILD)/brain.c
	$(CC) $(FLAGS) $^ -lm -o $@

$(BUILD)/firmware.elf: game.c startup.c $(BUILD)/brain.c cortex-m4.ld
	arm-none-eabi-gcc $(FLAGS) $(M4) $(BARE) $(filter %.c,$^) -lm -o $@
