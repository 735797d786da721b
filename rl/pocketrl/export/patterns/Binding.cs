/* Exported by pocketrl. The header beside this file says what each number means. */
using System;
using System.Runtime.InteropServices;

public static class @name@ {
    public const int ObsSize = @obs_size@, MaskSize = @mask_size@, ActionSize = @action_size@;
    const string Library = @library@;
    const CallingConvention Cdecl = CallingConvention.Cdecl;

    [DllImport(Library, CallingConvention = Cdecl)] static extern IntPtr $p_error(int code);
    [DllImport(Library, CallingConvention = Cdecl)] static extern int $p_policy(
        [In, Out] long[] memory, //? memory
        @obs@[] obs, byte[] mask, [Out] @action@[] action);
//? memory {

    /// <summary>What one character remembers. Make one as each of its episodes starts.</summary>
    public sealed class Memory { internal readonly long[] words = new long[(@memory_size@ + 7) / 8]; }
//? }

    /// <summary>The action of the agent as it was exported. Pass an array as action to have it filled in.</summary>
    public static @action@[] Policy(
        Memory memory, //? memory
        @obs@[] obs, byte[] mask = null, @action@[] action = null) {
        Check($p_policy(
            memory.words, //? memory
            Sized(obs, ObsSize), Sized(mask, MaskSize), Sized(action = action ?? new @action@[ActionSize], ActionSize)));
        return action;
    }

    static T[] Sized<T>(T[] array, int size) {
        if (array == null || array.Length == size) return array;
        throw new ArgumentException("an array has " + array.Length + " numbers where " + size + " are needed");
    }

    static void Check(int code) {
        if (code != 0) throw new ArgumentException(Marshal.PtrToStringAnsi($p_error(code)));
    }
//? learner {

    [DllImport(Library, CallingConvention = Cdecl)] static extern int $p_init([In, Out] long[] state, ulong seed);
    [DllImport(Library, CallingConvention = Cdecl)] static extern int $p_due(long[] state);
    [DllImport(Library, CallingConvention = Cdecl)] static extern int $p_update([In, Out] long[] state);
    [DllImport(Library, CallingConvention = Cdecl)] static extern int $p_restore(
        [In, Out] long[] state, byte[] stored, UIntPtr size);
    [DllImport(Library, CallingConvention = Cdecl)] static extern int $p_best(long[] state,
        [In, Out] long[] memory, //? memory
        @obs@[] obs, byte[] mask, [Out] @action@[] action);
    [DllImport(Library, CallingConvention = Cdecl)] static extern int $p_act_as([In, Out] long[] state,
        [In, Out] long[] character, @obs@[] obs, byte[] mask, [Out] @action@[] action);
    [DllImport(Library, CallingConvention = Cdecl)] static extern int $p_observe_as([In, Out] long[] state,
        [In, Out] long[] character, @obs@[] obs, byte[] mask, @action@[] action, float reward, @obs@[] nextObs,
        byte[] nextMask, int terminated, int truncated);

    /// <summary>Where one of the characters that share a learner stands in its episode.</summary>
    public sealed class Character {
        internal readonly long[] words = new long[(@character_size@ + 7) / 8];
        // The arrays of its last Act, and what they then held, since a game may change them in place.
        internal object obs, mask;
        internal readonly @obs@[] seen = new @obs@[ObsSize];
        internal readonly byte[] legal = new byte[MaskSize];
        internal object era;
    }

    /// <summary>Goes on learning from the exported agent. It is for one thread at a time.</summary>
    public sealed class Learner {
        readonly long[] state = new long[@state_size@ / 8];
        readonly Character own = new Character();
        object era = new object();

        // After Restore, or in another learner, a character's episode isn't one that the state knows.
        Character Present(Character character) {
            character = character ?? own;
            if (character.era != era) Array.Clear(character.words, 0, character.words.Length);
            character.era = era;
            return character;
        }

        public Learner(ulong seed = 0) { Check($p_init(state, seed)); }

        /// <summary>How many updates are due.</summary>
        public int Due { get { return $p_due(state); } }

        /// <summary>Chooses an action, exploring.</summary>
        public @action@[] Act(@obs@[] obs, byte[] mask = null, Character character = null) {
            var action = new @action@[ActionSize];
            character = Present(character);
            Check($p_act_as(state, character.words, Sized(obs, ObsSize), Sized(mask, MaskSize), action));
            character.obs = obs;
            character.mask = mask;
            obs.CopyTo(character.seen, 0);
            if (mask != null) mask.CopyTo(character.legal, 0);
            return action;
        }

        /// <summary>Records what an action led to.</summary>
        public void Observe(@obs@[] obs, @action@[] action, float reward, @obs@[] nextObs, bool terminated = false,
                bool truncated = false, byte[] mask = null, byte[] nextMask = null, Character character = null) {
            character = Present(character);
            if (obs != null && obs == nextObs && obs == character.obs) obs = character.seen;
            if (mask != null && (mask == nextMask || nextMask == null) && mask == character.mask) mask = character.legal;
            Check($p_observe_as(state, character.words, Sized(obs, ObsSize), Sized(mask, MaskSize),
                Sized(action, ActionSize), reward, Sized(nextObs, ObsSize), Sized(nextMask, MaskSize),
                terminated ? 1 : 0, truncated ? 1 : 0));
            character.obs = character.mask = null;
        }

        /// <summary>Does the updates that are due, but starts none after the budget. Returns how many.</summary>
        public int Update(double budgetMs = double.PositiveInfinity) {
            var clock = System.Diagnostics.Stopwatch.StartNew();
            int done = 0;
            for (; Due > 0 && (done == 0 || clock.Elapsed.TotalMilliseconds < budgetMs); done++) Check($p_update(state));
            return done;
        }

        /// <summary>The best action that it knows now.</summary>
        public @action@[] Best(
            Memory memory, //? memory
            @obs@[] obs, byte[] mask = null) {
            var action = new @action@[ActionSize];
            Check($p_best(state,
                memory.words, //? memory
                Sized(obs, ObsSize), Sized(mask, MaskSize), action));
            return action;
        }

        /// <summary>All that it has learned, for Restore or for `pocketrl import`.</summary>
        public byte[] Save() {
            var bytes = new byte[8 * state.Length];
            Buffer.BlockCopy(state, 0, bytes, 0, bytes.Length);
            return bytes;
        }

        /// <summary>Goes on from what this or another export of the same agent saved.</summary>
        public void Restore(byte[] bytes) {
            Check($p_restore(state, bytes, (UIntPtr)(bytes == null ? 0 : bytes.Length)));
            era = new object();
        }
    }
//? }
}
