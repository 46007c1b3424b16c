#!/usr/bin/env bash
# Runs the core's checks on AVX-512, which qemu lacks: Bochs boots Linux from a disc that holds them.
# Usage: under_bochs.sh CHECK SAMPLES LINUX_IMAGE WORK_FOLDER
set -euo pipefail
check=$1 samples=$2 linux=$3 work=$4

rm -rf "$work"/{root,disc,console.log}
mkdir -p "$work"/{root/tmp,disc}
cp -r "$check" "$samples"/{stored,decoded} "$work/root"
ldd "$check" | grep -o '/[^ ]*' | xargs cp --parents -t "$work/root" /bin/sh /bin/sleep
cp "$linux" "$work/disc/linux"
cd "$work"

cat > root/init <<END
#!/bin/sh
FASTCHUNK_ISA=avx512 /check /
/bin/sleep 1  # lets the serial port drain
END
chmod +x root/init
(cd root && find . | cpio --quiet --create --format=newc) > disc/initrd

# Bochs states a wrong size for compacted register state, for which Linux would turn AVX off.
# When init ends, Linux reboots by a triple fault, which ends Bochs.
cat > disc/isolinux.cfg <<END
default linux initrd=initrd console=ttyS0,115200 quiet clearcpuid=xsaves,xsavec panic=-1 reboot=t
END
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 disc
xorrisofs -quiet -o disc.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table disc

cat > bochsrc <<END
cpu: model=corei7_skylake_x, ips=100000000, reset_on_triple_fault=0
megs: 1024
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console.log
display_library: term
sound: driver=dummy
panic: action=fatal
END
echo continue | TERM=vt100 bochs -q -f bochsrc > bochs.log 2>&1 || true
grep -B1 ' passed, 0 failed' console.log || { tail -n 40 console.log bochs.log; false; }
