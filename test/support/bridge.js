import { EventEmitter, once } from "node:events";
import { createInterface } from "node:readline";
import { key, said } from "./client.js";
import { CLI, scratch, start } from "./world.js";

/** Starts `patchbay connect`, and returns a stdio client of it that has completed the handshake of its era. */
export async function bridge(home, era, { args = [], cwd = scratch(), env, capabilities = {}, wrap } = {}) {
  const child = start([CLI, "connect", "--home", home, ...args], {
    cwd,
    wrap,
    env: { PATH: process.env.PATH, HOME: home, PATCHBAY_PORT: "0", ...env },
  });
  const events = new EventEmitter();
  const heard = [];
  createInterface({ input: child.stdout }).on("line", (text) => {
    const message = { ...JSON.parse(text), text };
    heard.push(message);
    events.emit(message.method ?? `answer ${message.id}`, message);
  });
  const next = async (name) => (await once(events, name))[0];
  const send = (message, raw) =>
    child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message }).replace('"RAW"', raw)}\r\n`);
  const envelope = era === "modern" && {
    [key("protocolVersion")]: "2026-07-28",
    [key("clientCapabilities")]: capabilities,
  };
  let last = 0;
  const request = (method, params, { id = ++last, raw, meta } = {}) => {
    send({ id, method, params: { ...params, _meta: { ...envelope, ...meta } } }, raw);
    return next(`answer ${id}`);
  };
  const call = (name, given = {}, options) => request("tools/call", { name, arguments: given }, options);
  if (era === "modern") {
    void request("subscriptions/listen", { notifications: { toolsListChanged: true } }, { id: "listen" });
    await next("notifications/subscriptions/acknowledged");
  } else {
    await request("initialize", {
      protocolVersion: "2025-11-25",
      capabilities,
      clientInfo: { name: "t", version: "1" },
    });
    send({ method: "notifications/initialized" });
  }
  return { child, heard, next, send, request, call, ask: async (...all) => said(await call(...all)) };
}
