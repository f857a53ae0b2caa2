// Keeps the main thread responsive. All long work of the loader draws on one time budget for each turn of the event
// loop, so the loop turns in time however many reads are under way.
import { nextTurn } from "../runtime/turns.js";

const TURN_BUDGET_MS = 3;

let turn: { readonly deadline: number; readonly ended: Promise<void> } | undefined;

/** Whether this turn's time budget is spent. The first call in a turn starts the clock. */
export function isTurnSpent(): boolean {
  turn ??= {
    deadline: performance.now() + TURN_BUDGET_MS,
    ended: nextTurn().then(() => {
      turn = undefined;
    }),
  };
  return performance.now() > turn.deadline;
}

/** Resolves in the next turn. Others wake too, so use it as `while (isTurnSpent()) await turnEnd()`. */
export function turnEnd(): Promise<void> | undefined {
  return turn?.ended;
}
