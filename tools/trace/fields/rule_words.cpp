// The words that say when a device acts, where a rule attaches and what it does.
#include "sim/config/rule.h"
#include "tools/trace/fields/words.h"

namespace sv::tools::words {
namespace {

using sim::Action;
using sim::Point;
using sim::Schedule;

constexpr uint32_t value_of(auto enumerator) { return static_cast<uint32_t>(enumerator); }

}  // namespace

const Vocabulary& schedules() {
  static const Vocabulary vocabulary{
      "schedule",
      {
          {"eager", value_of(Schedule::eager), "The device acts at the doorbell."},
          {"lazy", value_of(Schedule::lazy),
           "It acts as late as a correct program can bear: when the poster next polls or waits, or "
           "after 500 µs. Connection messages take 2 ms."},
          {"random", value_of(Schedule::random),
           "The seed chooses between those two, and the order between queues."},
          {"chaos", value_of(Schedule::chaos),
           "As `random`, and the seed turns on about half of the behaviours that a correct program "
           "must bear."},
      }};
  return vocabulary;
}

const Vocabulary& points() {
  static const Vocabulary vocabulary{
      "point",
      {
          {"wr", value_of(Point::wr), "A send-queue WR reaches the device."},
          {"recv", value_of(Point::recv), "An arriving message is about to take a receive."},
          {"packet", value_of(Point::packet),
           "A packet of at most one MTU is sent or arrives, for the first time or again. Requests "
           "and responses are counted apart."},
          {"cqe", value_of(Point::cqe),
           "A hardware CQE is found, when its CQ is polled or armed. One CQE can stand for several "
           "WRs."},
          {"call", value_of(Point::call),
           "A verb or a connection-manager function is called. Each WR of a posted list is one "
           "match. An extended form goes by its plain name, and a wrapper such as `rdma_create_qp` "
           "by what it calls."},
          {"cm", value_of(Point::cm),
           "A connection message is sent or arrives, or an address, a route or a multicast group "
           "is resolved."},
          {"time", value_of(Point::time),
           "`at` has passed since a device was first opened, or since the rule was armed if that "
           "is later. With no `at`, at once."},
      }};
  return vocabulary;
}

const Vocabulary& actions() {
  static const Vocabulary vocabulary{
      "action",
      {
          {"fail", value_of(Action::fail),
           "The WR or the receive fails with `status`, and so does the peer where a real error "
           "would reach it. On `packet`, the arriving request is refused with `status`. On `cm`, "
           "the step ends in `event`."},
          {"errno", value_of(Action::set_errno),
           "The call fails with `errno` and changes nothing. In a list, the earlier WRs stand and "
           "`bad_wr` points at this one."},
          {"drop", value_of(Action::drop),
           "The packet or the connection message is lost. RC and the connection manager send it "
           "again."},
          {"delay", value_of(Action::delay),
           "It happens later by `for`, and what follows in its queue waits behind it. A delayed "
           "call sleeps."},
          {"duplicate", value_of(Action::duplicate), "It comes twice."},
          {"reorder", value_of(Action::reorder), "The next packet overtakes this one."},
          {"corrupt", value_of(Action::corrupt),
           "The packet fails its ICRC and is lost. With `silent`, it is delivered with one bit of "
           "its payload flipped."},
          {"rnr", value_of(Action::rnr),
           "This attempt gets an RNR NAK. Each retry is a new match."},
          {"hold", value_of(Action::hold),
           "The CQE and later ones of its queue stay hidden `until` the next arming (the default), "
           "the next receive completion or a number of `polls`. Every hold ends after `for`, 50 ms "
           "by default."},
          {"stale", value_of(Action::stale), "A CQE that names no outstanding WR comes first."},
          {"reject", value_of(Action::reject),
           "A request or a reply is turned down with `reason`, 28 by default."},
          {"disconnect", value_of(Action::disconnect),
           "Both ends get DISCONNECTED as soon as the connection stands. On `time`, every "
           "connection that `match` picks ends."},
          {"delay_return", value_of(Action::delay_return),
           "The call does its work, and then sleeps `for` a time before it returns."},
          {"interrupt", value_of(Action::interrupt),
           "After `for`, 2 ms by default, the calling thread's wait is interrupted as by a signal "
           "that the program handles. No handler runs. Nothing happens if the program handles only "
           "signals that ask it to end."},
          {"kill", value_of(Action::kill), "The calling process gets SIGKILL."},
          {"qp_error", value_of(Action::qp_error), "The QP goes to ERR and raises QP_FATAL."},
          {"cq_overrun", value_of(Action::cq_overrun),
           "The CQ raises CQ_ERR and its QPs fail. It is the receive CQ on `recv`, and otherwise "
           "the send CQ, unless `queue` says."},
          {"async_event", value_of(Action::async_event),
           "`event` is raised. One that reports an error of a QP, CQ or SRQ brings that error "
           "about."},
          {"cm_event", value_of(Action::cm_event),
           "Every id that is bound to the device gets `event`: ADDR_CHANGE or DEVICE_REMOVAL."},
          {"port_down", value_of(Action::port_down),
           "PORT_ERR is raised, and no traffic passes `port`, or any port of the device. With a "
           "`period`, the port flaps."},
          {"port_up", value_of(Action::port_up), "PORT_ACTIVE is raised, if the port was down."},
          {"partition", value_of(Action::partition),
           "Traffic between `from` and `to` is lost in silence. A side names devices or hosts, or "
           "is an object like a match. One that is left out is everyone."},
          {"host_down", value_of(Action::host_down),
           "The process is cut off, and its peers are not told of its exit."},
          {"device_fatal", value_of(Action::device_fatal),
           "DEVICE_FATAL is raised, the device's QPs fail, and its ids get DEVICE_REMOVAL."},
          {"device_reset", value_of(Action::device_reset),
           "As `device_fatal`. After `for`, 100 ms by default, PORT_ACTIVE comes and new QPs work, "
           "in old contexts too."},
          {"device_remove", value_of(Action::device_remove),
           "As `device_fatal`, and the device leaves its host's list. Contexts that were open can "
           "only be torn down, even once it is back."},
          {"device_add", value_of(Action::device_add),
           "A device that was removed, or that has failed, is back."},
          {"host_crash", value_of(Action::host_crash),
           "Every process on the host is killed, and its peers are told nothing. After `for` it "
           "can run new ones. It needs hosts."},
          {"host_freeze", value_of(Action::host_freeze),
           "The host's processes are stopped, and its NICs answer nothing. It needs hosts."},
          {"link_change", value_of(Action::link_change),
           "The port takes `speed`, `width` and `rate`."},
          {"address_remove", value_of(Action::address_remove),
           "`address`, or all of the port's, leaves the GID table, with GID_CHANGE. One that comes "
           "back gets the next free index."},
          {"address_add", value_of(Action::address_add),
           "The port gets `address`, or those that it had lost."},
      }};
  return vocabulary;
}

}  // namespace sv::tools::words
