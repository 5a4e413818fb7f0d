import { describe, expect, test } from "vitest";
import { Router } from "../../../src/mounts/calls/router.ts";
import { Json } from "../../../src/protocol/json/json.ts";
import { Fault } from "../../../src/util/fault.ts";
import { core, entry, requestFor, START_MS } from "../../support/core/core.js";

test("a call goes from waiting through sent to settled", async () => {
  const bay = await core({ s: entry() });
  const { call } = bay.call("s", "one");
  const states = [call.state];
  await bay.clock.advance(START_MS);
  states.push(call.state);
  bay.servers.at(-1).answer("one");
  expect([...states, call.state]).toEqual(["waiting", "sent", "settled"]);
});

test("a parked call does not count as running", async () => {
  const bay = await core({ s: entry() });
  const { call } = bay.call("s", "one");
  await bay.clock.advance(START_MS);
  call.park();
  expect(bay.mounts.global.blockers()).toEqual([]);
});

test("a call that is cancelled while it waits never reaches the server", async () => {
  const bay = await core({ s: entry() });
  bay.call("s", "one").call.cancel("the client hung up");
  await bay.clock.advance(START_MS);
  expect(bay.servers.flatMap(({ received }) => received)).toEqual([]);
});

test("a call with no progress times out, and is cancelled at the server", async () => {
  const bay = await core({ s: entry({ timeout: "1m" }) });
  const { outcomes } = bay.call("s", "one");
  await bay.clock.advance(START_MS + 60_000);
  expect({ outcomes, held: bay.servers.at(-1).held.size }).toEqual({ outcomes: ["timeout"], held: 0 });
});

describe("an exception while a reply is relayed", () => {
  async function answerOne(bay, more) {
    const request = bay.call("s", "one", bay.mounts.global, more);
    await bay.clock.advance(START_MS);
    bay.servers.at(-1).answer("one");
    return request;
  }

  test("answers the call with an internal error", async () => {
    const codes = [];
    const settle = (outcome) => {
      if (!(outcome instanceof Fault)) throw new RangeError("the result cannot be translated");
      codes.push(outcome.code);
    };
    await answerOne(await core({ s: entry() }), { settle });
    expect(codes).toEqual(["internal"]);
  });

  test("costs the call nothing if a listener throws it", async () => {
    const bay = await core({ s: entry() });
    bay.mounts.events.on("call", () => {
      throw new Error("a listener failed");
    });
    expect((await answerOne(bay)).outcomes).toEqual([{ content: [] }]);
  });
});

describe("a check that takes its time", () => {
  async function held() {
    const bay = await core({ s: entry() });
    const request = requestFor("client");
    let decide;
    const router = new Router(
      bay.mounts.events,
      bay.runtime,
      bay.mounts.confirmations,
      bay.mounts.extensions,
      bay.budget,
      [() => new Promise((resolve) => (decide = resolve))],
    );
    router.route(bay.mounts.global, "tools/call", Json.of({ name: "s__work", arguments: { tag: "one" } }), request);
    const finish = async (verdict) => {
      decide(verdict);
      await bay.clock.advance(START_MS);
      return { outcomes: request.outcomes, received: bay.servers.flatMap(({ received }) => received) };
    };
    return { bay, request, finish };
  }

  test("lets the call through once it passes", async () => {
    expect(await (await held()).finish()).toEqual({ outcomes: [], received: ["one"] });
  });

  test("can refuse the call", async () => {
    expect(await (await held()).finish(new Fault("forbidden", "no"))).toEqual({
      outcomes: ["forbidden"],
      received: [],
    });
  });

  test("does not revive a call that was cancelled meanwhile", async () => {
    const { request, finish } = await held();
    request.call.cancel("the client hung up");
    expect(await finish()).toEqual({ outcomes: [], received: [] });
  });

  test("does not start a server that was unmounted meanwhile", async () => {
    const { bay, finish } = await held();
    bay.edit({});
    expect(await finish()).toEqual({ outcomes: ["cancelled"], received: [] });
  });
});
