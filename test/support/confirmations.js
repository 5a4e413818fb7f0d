// What the tests of confirmations share.
import { expect } from "vitest";
import { eventually } from "./setup.js";

export const queueOf = async (bay) => (await bay.api("get", "/api/confirmations")).body.confirmations;

/** Resolves to the queue once it has this many calls. */
export const queued = (bay, count = 1) =>
  eventually(async () => {
    const queue = await queueOf(bay);
    expect(queue).toHaveLength(count);
    return queue;
  });

/** Answers the only call in the queue, once there is one. */
export const answerQueued = async (bay, body) => bay.post(`confirmations/${(await queued(bay))[0].id}`, body);

/** Matches the tool error of a call that has not run, for a reason that contains `why`. */
export const notRun = (why = "") => ({
  isError: true,
  content: [{ type: "text", text: expect.stringMatching(new RegExp(`was not run: .*${why}`)) }],
});
