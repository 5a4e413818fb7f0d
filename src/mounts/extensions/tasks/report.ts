import type { Json } from "../../../protocol/json/json.js";
import { MAX_AGE_MS, POLL_MS, within } from "./bounds.js";

/** What a server says of its task, in a form that belongs to neither era. */
export interface Report {
  /** The eras give a tool's error different statuses. */
  modern: boolean;
  status: string | undefined;
  message: string | undefined;
  updatedAt: string | undefined;
  ttl: number | undefined;
  interval: number;
}

export function readReport(task: Json, modern: boolean): Report {
  const ttl = task.get(modern ? "ttlMs" : "ttl");
  const interval = task.get(modern ? "pollIntervalMs" : "pollInterval")?.number;
  return {
    modern,
    status: task.get("status")?.string,
    message: task.get("statusMessage")?.string,
    updatedAt: task.get("lastUpdatedAt")?.string,
    ttl: ttl && within(ttl.number ?? Infinity, 1, MAX_AGE_MS),
    interval: within(interval ?? POLL_MS.usual, POLL_MS.least, POLL_MS.most),
  };
}

export const hasEnded = ({ status }: Report): boolean =>
  status === "completed" || status === "failed" || status === "cancelled";
