// Each throws a Difference, a CallFailed, or an Error if the scenario itself is at fault.
#pragma once

#include "tools/replay/player/failure.h"
#include "tools/replay/player/objects.h"

namespace sv::tools::replay {

// making.cpp
void play(Objects& objects, const step::RegMr& mr);
void play(Objects& objects, const step::AllocMw& mw);
void play(Objects& objects, const step::CreateCq& cq);
void play(Objects& objects, const step::CreateSrq& srq);
void play(Objects& objects, const step::CreateQp& qp);
void play(Objects& objects, const step::Connect& connect);
void play(Objects& objects, const step::Pair& pair);
void play(Objects& objects, const step::ModifyQp& modify);
void play(Objects& objects, const step::Destroy& destroy);
ibv_qp_state state_of(ibv_qp* qp);

// posting.cpp
void play(Objects& objects, const step::PostSend& post);
void play(Objects& objects, const step::PostRecv& post);

// polling.cpp
void play(Objects& objects, const step::Poll& poll);

// observing.cpp
void play(Objects& objects, const step::ReqNotify& arm);
void play(Objects& objects, const step::ExpectCqEvents& events);
void play(Objects& objects, const step::ExpectAsyncEvents& events);
void play(Objects& objects, const step::ExpectState& expect);
void play(Objects& objects, const step::ExpectPort& expect);
void play(Objects& objects, const step::Write& write);
void play(Objects& objects, const step::ExpectMemory& expect);
void play(Objects& objects, const step::ExpectCounter& expect);

}  // namespace sv::tools::replay
