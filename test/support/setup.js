// Ties what a test starts to the end of that test, or to the end of a describe block that shares it.
import { afterAll, beforeAll, beforeEach, onTestFinished, vi } from "vitest";

/** Set while a shared setup runs. Clean-up actions then belong to its describe block. */
let blockActions;

/** Runs `action` when the current test ends. Inside `shareSetup`, runs it when the describe block ends. */
export function cleanUp(action) {
  if (blockActions) blockActions.push(action);
  else onTestFinished(action);
}

/**
 * Runs `setup` once for a describe block, and adds the members of its result to each test's context. Use it to save
 * process starts. Each test must still pass alone and in any order, so none may change what another one reads.
 */
export function shareSetup(setup, timeout) {
  const actions = [];
  let shared;
  beforeAll(async () => {
    blockActions = actions;
    try {
      shared = await setup();
    } finally {
      blockActions = undefined;
    }
  }, timeout);
  beforeEach((context) => void Object.assign(context, shared));
  afterAll(async () => {
    const errors = [];
    for (const action of actions.toReversed()) await (async () => action())().catch((error) => errors.push(error));
    if (errors.length) throw errors[0];
  });
}

/** Repeats `check` until it stops throwing. Unlike `expect.poll`, this also works inside `shareSetup`. */
export const eventually = (check, options) => vi.waitFor(check, { timeout: 15_000, interval: 20, ...options });
