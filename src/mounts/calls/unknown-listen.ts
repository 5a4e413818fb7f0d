import { declaredToOne, LISTS } from "../../protocol/capabilities.js";
import { Json } from "../../protocol/json/json.js";
import { skeletonOf } from "../../protocol/methods.js";
import type { Client } from "../../transports/rpc/request.js";
import { deferred, withTimeout } from "../../util/async.js";
import { logFailure } from "../../util/log.js";
import type { ToolFilter } from "../policy/tool-filter.js";
import type { MountSet } from "../sessions/mount-set.js";
import { stillPasses } from "./unknown-methods.js";

const ACKNOWLEDGE_MS = 2000;
const KNOWN = new Set(
  [...LISTS.map((list) => `${list}ListChanged`), "resourceSubscriptions", "taskIds"].map(skeletonOf),
);

const unknownMembers = (wanted: Json) =>
  wanted.map((value, key) => (/^[!-~]+$/.test(key) && !KNOWN.has(skeletonOf(key)) ? value : undefined));

/** The part of a client's `subscriptions/listen` that its server serves. */
export interface PassedListen {
  /** The members that the server has acknowledged. Never rejects. */
  readonly acknowledged: Promise<Json>;
  end(): void;
}

/**
 * Listens at a client's one server for the members of `wanted` that the gateway does not know, if there are any and they may pass.
 * `lost` is called if the server ends a stream that it has acknowledged, or is no longer the client's. The caller must `end` it.
 */
export function passListen(
  set: MountSet,
  wanted: Json,
  filter: ToolFilter,
  client: Pick<Client, "notify" | "capabilities"> & { lost(): void },
): PassedListen | undefined {
  const notifications = filter.server === undefined ? Json.EMPTY : unknownMembers(wanted);
  const upstream = set.view.mountFor(filter)?.upstream;
  if (!notifications.entries.length || !upstream || upstream.catalog?.detected.era === "legacy") return undefined;
  const mayPass = () => stillPasses(set, filter, upstream);
  if (!mayPass()) return undefined;
  const { clock, log } = set.view.runtime;
  const answer = deferred();
  let acknowledged = Json.EMPTY;
  let state: "opening" | "open" | "ended" = "opening";
  let cancel: (() => void) | undefined;
  const closeStream = upstream.openStream();
  const end = () => {
    if (state !== "ended") closeStream();
    state = "ended";
    cancel?.();
    answer.resolve();
  };
  const settle = () => {
    const wasOpen = state === "open";
    end();
    if (wasOpen) client.lost();
  };
  const hear = (method: string, params: Json) => {
    if (state === "ended" || !mayPass()) return settle();
    if (method !== "notifications/subscriptions/acknowledged") return client.notify(method, params);
    state = "open";
    acknowledged = unknownMembers(params.get("notifications") ?? Json.EMPTY);
    answer.resolve();
  };
  const open = async () => {
    await upstream.connect(true);
    const { connection } = upstream;
    if (state === "ended" || connection?.era !== "modern" || !mayPass()) return;
    const params = Json.object({ notifications });
    const addedCapabilities = declaredToOne(client.capabilities);
    const pending = connection.start({
      method: "subscriptions/listen",
      params,
      addedCapabilities,
      timeout: Infinity,
      settle,
      hear,
    });
    cancel = () => pending.cancel("the client no longer listens");
    await withTimeout(answer.promise, ACKNOWLEDGE_MS, clock);
  };
  open()
    .catch(logFailure(log, "a listen request was not passed on"))
    .finally(() => state === "open" || end());
  return { acknowledged: answer.promise.then(() => acknowledged), end };
}
