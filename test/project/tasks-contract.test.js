// Tasks, for each kind of client and each form and transport of a server. The client checks each message against the schemas.
import { describe, expect, test } from "vitest";
import { said } from "../support/client.js";
import { eventually, shareSetup } from "../support/setup.js";
import { ANSWERS, FORM, SAMPLE, taskClient, taskServer } from "../support/tasks.js";
import { ERAS, gateway } from "../support/world.js";

const SERVERS = ERAS.flatMap((era) => ["stdio", "http"].map((via) => ({ era, via })));
const CLIENTS = ERAS.flatMap((clientEra) => [false, true].map((hasTasks) => ({ clientEra, hasTasks })));

describe.for(SERVERS)("$era server over $via", ({ era, via }) => {
  shareSetup(async () => ({ bay: await gateway({ s: await taskServer(era, via, { scope: "shared" }) }) }));

  describe.for(CLIENTS)("$clientEra client, with tasks: $hasTasks", ({ clientEra, hasTasks }) => {
    const connect = (bay) => taskClient(bay, clientEra, hasTasks);

    test("a tool that requires a task gives its result, and the server's id stays hidden", async ({ bay }) => {
      const reply = await (await connect(bay)).run("s__job");
      expect(said(reply)).toEqual({ asTask: true });
      expect(JSON.stringify(reply)).not.toContain("own-");
    });

    test("a tool that may be a task is one for a client that asks, or if a modern server decides so", async ({
      bay,
    }) => {
      const { run, call } = await connect(bay);
      const isPlain = era === "legacy" && clientEra === "modern";
      expect(said(await (isPlain ? call : run)("s__either"))).toEqual({
        asTask: (hasTasks && clientEra === "legacy") || era === "modern",
      });
    });

    test("a tool's handler runs once", async ({ bay }) => {
      const { run, state } = await connect(bay);
      const { runs } = await state();
      await run("s__job");
      expect((await state()).runs).toBe(runs + 1);
    });

    test("no tool is listed as requiring a task", async ({ bay }) => {
      const { result } = await (await connect(bay)).client.request("tools/list");
      const isMarked = era === "legacy" || (hasTasks && clientEra === "legacy");
      expect(result.tools[0].execution).toEqual(isMarked ? { taskSupport: "optional" } : undefined);
    });

    test.for([FORM, SAMPLE])("$method reaches the client, and its answer the task", async (ask, { bay }) => {
      const { run, client } = await connect(bay);
      expect(said(await run("s__job", { ask })).answer).toEqual(ANSWERS[ask.method]);
      expect(JSON.stringify(client.heard)).not.toContain("own-");
    });

    test("a protocol error keeps its code, and loses its secrets and the server's id", async ({ bay }) => {
      const { error } = await (await connect(bay)).run("s__job", { end: "error" });
      expect(error).toEqual({ code: -32050, message: expect.not.stringMatching(/hunter2|own-/), data: { step: 2 } });
    });

    test("a tool's error is a result, with the status of the client's era", async ({ bay }) => {
      const { run, create, outcome, status } = await connect(bay);
      const taskId = hasTasks && (await create("s__job", { end: "tool error" }));
      const { result } = await (hasTasks ? outcome(taskId) : run("s__job", { end: "tool error" }));
      const ended = clientEra === "modern" ? "completed" : "failed";
      expect({ isError: result.isError, status: hasTasks && (await status(taskId)) }).toEqual({
        isError: true,
        status: hasTasks && ended,
      });
    });

    test("a task that fails with only a status message gives that as the reason", async ({ bay }) => {
      const { error } = await (await connect(bay)).run("s__job", { end: "no result", says: "disk is full" });
      expect(error.message).toMatch(/^disk is full/);
    });

    test("cancelling cancels the server's task", async ({ bay }) => {
      const { client, create, send, state, status } = await connect(bay);
      const last = () => state().then(({ statuses }) => statuses.at(-1));
      const waiting = !hasTasks && client.begin("s__job", { end: "never" });
      const taskId = hasTasks && (await create("s__job", { end: "never" }));
      await eventually(async () => expect(await last()).toBe("working"));
      await (hasTasks ? send("cancel", taskId) : waiting.cancel());
      await eventually(async () => expect(await last()).toBe("cancelled"));
      expect(hasTasks && (await status(taskId))).toBe(hasTasks && "cancelled");
    });
  });

  describe.for(ERAS)("a task that has ended between two polls, for a %s client", (clientEra) => {
    async function ended(bay, given) {
      const own = await taskClient(bay, clientEra, true);
      const taskId = await own.create("s__job", { quiet: true, interval: 30_000, ...given });
      await eventually(async () => expect((await own.state()).statuses.at(-1)).toBe("working"));
      await own.client.call("s__state", { finishes: true });
      return { ...own, taskId };
    }

    test("is completed at the first look, with the server's message", async ({ bay }) => {
      const { send, taskId } = await ended(bay, { says: "3 files" });
      expect((await send("get", taskId)).result).toMatchObject({ status: "completed", statusMessage: "3 files" });
    });

    test("cannot be cancelled, and keeps its result", async ({ bay }) => {
      const { send, outcome, taskId } = await ended(bay);
      expect((await send("cancel", taskId)).error?.code).toBe(clientEra === "legacy" ? -32602 : undefined);
      expect(said(await outcome(taskId))).toEqual({ asTask: true });
    });
  });

  test("a legacy client gets a legacy server's status for a tool's error, or else the error's text", async ({
    bay,
  }) => {
    const { create, outcome, send } = await taskClient(bay, "legacy", true);
    const taskId = await create("s__job", { end: "tool error", status: "completed" });
    await outcome(taskId);
    const { status, statusMessage } = (await send("get", taskId)).result;
    expect({ status, statusMessage }).toEqual(
      era === "legacy" ? { status: "completed" } : { status: "failed", statusMessage: '{"asTask":true}' },
    );
  });

  test("REST gets a plain result", async ({ bay }) => {
    expect(said({ result: (await bay.post("call", { name: "s__job" })).body })).toEqual({ asTask: true });
  });

  test.for(ERAS)("a %s client of the server as itself gets the gateway's task", async (clientEra, { bay }) => {
    const { create, outcome } = await taskClient(bay, clientEra, true, { query: { server: "s" } });
    const taskId = await create("job", { ask: FORM });
    expect(taskId).toMatch(/^[\da-f]{48}$/);
    expect(said(await outcome(taskId)).answer).toEqual(ANSWERS[FORM.method]);
  });
});
