# shellcheck shell=bash disable=SC2154
# A guest with Linux's Soft-RoCE, at the other end of tap0. Source it as root, in a network namespace
# of its own, with $work naming an empty folder outside /tmp.
#
# The guest has this machine's files, read-only, and runs what in_guest sends it.

guest=192.0.2.2 guest6=2001:db8::2
here=192.0.2.1 here6=2001:db8::1
unpacked=${XDG_CACHE_HOME:-$HOME/.cache}/shadowverbs/guest

# The kernel and the servers are unpacked, since installing them would start them.
unpack_packages() {
  [[ ! -e $unpacked/complete ]] || return 0
  local kernel archive
  kernel=$(apt-cache depends linux-image-amd64 | grep -om1 'linux-image-[0-9].*') || return
  mkdir -p "$unpacked"
  (
    cd "$unpacked" &&
      apt-get -qq -o APT::Sandbox::User=root download "$kernel" tgt open-iscsi libopeniscsiusr libisns0 &&
      for archive in *.deb; do dpkg-deb --extract "$archive" . && rm "$archive"; done &&
      depmod --basedir . "${kernel#linux-image-}" && touch complete
  )
}

make_initramfs() {
  local release=$1 root=$work/initramfs module
  mkdir -p "$root/host"
  cp /bin/busybox "$root"
  {
    echo '#!/busybox sh'
    modprobe --config /dev/null --dirname "$unpacked" --set-version "$release" --show-depends --all \
      virtio_pci 9pnet_virtio 9p | while read -r action module _; do
      [[ $action == insmod && ! -e $root/${module##*/} ]] || continue
      cp "$module" "$root"
      echo "/busybox insmod /${module##*/}"
    done
    echo '/busybox mount -t 9p -o ro,cache=loose,msize=262144,trans=virtio host /host'
    echo "exec /busybox chroot /host /bin/bash $work/start"
  } >"$root/init"
  chmod +x "$root/init"
  (cd "$root" && find . | busybox cpio -o -H newc 2>/dev/null) >"$work/initramfs.cpio"
}

start_guest() {
  local release tries
  release=$(ls "$unpacked/lib/modules")
  make_initramfs "$release"
  cat >"$work/start" <<END
export PATH=$PATH:$unpacked/sbin LD_LIBRARY_PATH=$unpacked/usr/lib/x86_64-linux-gnu:$unpacked/lib/x86_64-linux-gnu
export MODPROBE_OPTIONS='--dirname $unpacked'
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
mount -t tmpfs none /tmp; mount -t tmpfs none /run
modprobe --all virtio_net crc32_generic rdma_rxe rdma_ucm
ip link set lo up; ip link set eth0 mtu 9000 up
ip address add $guest/24 dev eth0; ip address add $guest6/64 dev eth0 nodad
rdma link add rxe0 type rxe netdev eth0
ulimit -l unlimited
exec socat TCP-LISTEN:1,fork,reuseaddr EXEC:bash,stderr
END
  ip link set lo up
  ip tuntap add tap0 mode tap
  ip link set tap0 mtu 9000 up
  ip address add "$here/24" dev tap0
  ip address add "$here6/64" dev tap0 nodad
  qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 1G -nodefaults -display none \
    -kernel "$unpacked/boot/vmlinuz-$release" -initrd "$work/initramfs.cpio" \
    -append 'console=ttyS0 loglevel=4 mitigations=off' -serial "file:$work/console" \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    -nic tap,model=virtio-net-pci,ifname=tap0,script=no,downscript=no </dev/null &
  for ((tries = 0; tries < 300; ++tries)); do
    ! in_guest true 2>/dev/null || return 0
    sleep 0.5
  done
  cat "$work/console" >&2
  return 1
}

# in_guest SCRIPT: with its output and its status.
in_guest() {
  local line
  {
    printf 'timeout -s KILL 120 bash -ec %q </dev/null; echo "guest status $?"; exit\n' "$1" >&3
    while IFS= read -r line <&3; do
      [[ $line != *'guest status '* ]] || return "${line##* }"
      echo "$line"
    done
  } 3<>"/dev/tcp/$guest/1"
  return 125
}
