import type { SandboxRuntimeConfig } from "@anthropic-ai/sandbox-runtime";

/** What the daemon tells a sandbox's host process, as JSON in the variable `PATCHBAY_SANDBOX`. */
export interface Plan {
  config: SandboxRuntimeConfig;
  script: string;
  /** Further options of bubblewrap, as words of a shell. They follow its mounts. */
  remounts: string;
  shell: string;
  /** The sandbox does not outlive the creation or the replacement of one of these paths. */
  watched: string[];
  /** The folders that only this start uses. */
  scratch: string[];
}
