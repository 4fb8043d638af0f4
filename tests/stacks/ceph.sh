#!/bin/sh
# ceph.sh FOLDER: in a cluster of four hosts, keeps an object through the crash of the host that
# serves it. The monitor is on node1, and each other host has an OSD.
set -eu
cd "$1"
export CEPH_CONF="$PWD/ceph.conf"
fsid=00000000-0000-4000-8000-000000000001
cat >ceph.conf <<END
[global]
fsid = $fsid
mon_host = v2:10.1.0.1:3300
public_network = 10.1.0.0/24
auth_cluster_required = none
auth_service_required = none
auth_client_required = none
ms_type = async+rdma
ms_bind_msgr1 = false
ms_async_op_threads = 1
ms_async_rdma_device_name = shadow0
ms_async_rdma_gid_idx = 3
ms_async_rdma_polling_us = 0
ms_async_rdma_buffer_size = 16384
ms_async_rdma_send_buffers = 256
ms_async_rdma_receive_queue_len = 256
run_dir = $PWD
log_file = $PWD/\$name.log
mon_cluster_log_file = $PWD/cluster.log
mon_data = $PWD/mon
osd_data = $PWD/osd\$id
osd_objectstore = memstore
osd_heartbeat_interval = 1
osd_heartbeat_grace = 4
mon_osd_adjust_heartbeat_grace = false
END

monmaptool --create --fsid $fsid --addv a '[v2:10.1.0.1:3300]' monmap
ceph-mon --mkfs -i a --monmap monmap
ceph-mon -f -i a &
for id in 0 1 2; do
  ceph osd create
  mkdir osd$id
  ceph-osd -i $id --mkfs --no-mon-config
  "$SHADOWVERBS_SSH" node$((id + 2)) -- ceph-osd -f -i $id &
done
until ceph osd stat | grep '3 up'; do sleep 1; done
ceph osd pool create kept 1
head -c 1000000 /dev/urandom >written
rados -p kept put object written

primary=$(ceph osd map kept object | sed 's/.*, p\([0-9]\)).*/\1/')
"$SHADOWVERBS" inject "{\"on\": \"time\", \"match\": {\"host\": \"node$((primary + 2))\"}, \"do\": \"host_crash\"}"
until ceph osd stat | grep '2 up'; do sleep 1; done
rados -p kept get object read
cmp written read
echo "the object has outlived osd.$primary"
"$SHADOWVERBS" inject '{"on": "time", "match": {"host": ["node2", "node3", "node4"]}, "do": "host_crash"}'
pkill -KILL -P $$
