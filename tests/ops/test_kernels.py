import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelid.ops import kernels
from modelid.ops.formulas import evaluate
from modelid.ops.kernels import describe_kernel, launch_sizes
from modelid.ops.layouts import current_layouts
from modelid.ops.named_formats import read_formats
from modelid.ops.op_counts import tally_ops
from modelid.ops.patterns import Patterns, compiled
from modelid.trace import KernelUse, Launch

TRT_CONV = "sm80_xmma_fprop_implicit_gemm_f16f16_f16f16_f16_nhwckrsc_nhwc_execute_kernel_trt"
ADD = (
    "void at::native::vectorized_elementwise_kernel<{}, at::native::CUDAFunctor_add<T>, std::array<char*, 3>>"
)
TE = "transformer_engine"
TE_TRAITS = "Kernel_traits<__half, __half, __half, float, unsigned int, 5120u, 1u, 1u, 4u, 16u>"
GIVEN = ("x", "y", "z", "bx", "by", "bz", "shared", "n1", "n2", "n3", "n4", "n5")
CK_NORM = "Rmsnorm2dFwdPipeline{}PassINS_27Rmsnorm2dFwdPipelineProblemINS_8sequenceIJLi1ELi4096E"
MMVQ = "mul_mat_vec_q<(ggml_type)14, 1, false, false, false>"
GEMV = "void gemv2T_kernel_val<int, int, __half, __half, __half, float, 128, 16, 4, 4, false, false>"


def deep_gemm(gemm_type, weights):
    sizes = "".join(f"(unsigned int){n}, " for n in (128, 128, 128, 0, 4096, 7168, *[64] * 16))
    types = f"(deep_gemm::GemmType){gemm_type}, (bool)0, cutlass::float_e4m3_t, {weights}"
    return f"void deep_gemm::sm100_fp8_fp4_gemm_1d1d_impl<(cute::UMMA::Major)0, {sizes}{types}>(int *)"


@pytest.mark.parametrize(
    ("name", "kind", "precision"),
    [
        ("ampere_sgemm_128x64_tn", "matmul", "FP32"),
        ("nvjet_tst_128x256_64x4_1x2_h_bz_coopA_bias_TNN", "matmul", "BF16"),
        ("sm90_xmma_gemm_e4m3bf16_e4m3f32_f32_tn_n_tilesize128x128x128", "matmul", "FP8"),
        ("Cijk_Alik_Bljk_HHS_BH_MT64x64x32_GRU1_SSD_0", "matmul", "FP16"),
        ("void deep_gemm::sm100_fp8_fp4_gemm_1d1d_impl<0u, 4096u, 7168u, 1...", "matmul", None),
        (deep_gemm(0, "cutlass::float_e4m3_t"), "matmul", "FP8"),
        (deep_gemm(0, "cutlass::detail::float_e2m1_unpacksmem_t"), "matmul", "FP4"),
        (deep_gemm(2, "cutlass::float_e4m3_t"), "moe", "FP8"),
        ("bmm_E2m1_E2m1E2m1_Fp32_t128x8x512_s5_et128x8", "moe", "FP4"),
        ("void mul_mat_vec_q_moe<(ggml_type)12, 2>", "moe", "INT4"),
        ("void cutlass_3x_group_gemm<cutlass::float_e4m3_t>", "moe", "FP8"),
        ("Kernel<GemmFpAIntB<DqMmaMultistage<cutlass::half_t...", "matmul", None),
        ("weight_only::kernel<KernelDetails<FP16DetailsA, Int4DetailsW>>", "matmul", "INT4"),
        (TRT_CONV.replace("execute", "execute_split_k"), "other", "FP16"),
        ("aiter::mla_a16w16_qh16_m16x4_n16x1_coex0_mask1", "attention", None),
        ("aiter::pa_bf16_noquant_gqa8_1tg_4w", "attention", "BF16"),
        ("onnxruntime::cuda::cuApplyLayerNorm<__half, float, __half, true, false>", "rms_norm", "FP16"),
        ("onnxruntime::cuda::cuApplyLayerNorm<__half, float, __half, false, true>", "layer_norm", "FP16"),
        ("gemv_q4_k_f16", "matmul", "INT4"),
        ("gemv_q6_k_q8_0_f16", "matmul", None),
        ("w8a8_gemm_kernel(const __half *)", "matmul", None),
        ("void gemm_half_q_half_kernel<1, false, false>", "matmul", None),
        ("fused_dequantize1_NT_matmul10_kernel", "matmul", None),
        ("void copy_gemm(const int4 *, __half *, int4)", "matmul", "FP16"),
        ("void onnxruntime::contrib::cuda::MatMulFloat8bKernelM1<__half, 32>", "matmul", "INT8"),
        ("trt_volta_int8_i8816cudnn_int8_128x128_ldg16_relu_small_nt_v1", "conv", "INT8"),
        ("trt_ampere_h16816cudnn_128x64_ldg8_relu_exp_small_nhwc_tn_v1", "conv", "FP16"),
        ("void marlin::Marlin<__half, 1125899907892224l, 256>", "matmul", "INT4"),
        ("void marlin_moe_wna16::Marlin<1125899906909960l, 562...", "moe", "FP4"),
        ("void kgemm_4bit_inference_naive<__half, 128, 16>", "matmul", "INT4"),
        ("void mul_mat_vec_q<(ggml_type)8, 1>", "matmul", "INT8"),
        ("void mul_mat_q<(ggml_type)21, 64>", "matmul", None),
        ("void quantize_mmq_q8_1<(mmq_q8_1_ds_layout)1>", "other", None),
        ("sm80_xmma_fprop_implicit_gemm_tf32f32_tf32f32_f32_nhwckrsc", "conv", "FP32"),
        ("igemm_fwd_gtcx3_nhwc_bf16_bx0_ex1", "conv", "BF16"),
        ("void at::native::vectorized_layer_norm_kernel<float, float, (bool)1>", "rms_norm", "FP32"),
        ("void at::native::vectorized_layer_norm_kernel<float, float, false>", "layer_norm", "FP32"),
        ("void softmax_warp_forward<float, float, float, 10, true, false>", "other", "FP32"),
        ("_causal_conv1d_update_kernel", "scan", None),
        ("void tinygemm_kernel<16, 16, 8, 64, 16, 4>(__nv_bfloat16*, __nv_bfloat16*)", "matmul", "BF16"),
        ("void at::native::tinygemm_m16n8k16_chunk_kernel<A, B, C, 8, 8>", "matmul", "INT4"),
        ("aiter::I8gemm_bf16_perTokenI8_BpreShuffle_128x128", "matmul", "INT8"),
        ("_gemm_a8w8_kernel", "matmul", None),
        ("flatmm_uk_gfx9_f16f8_128x256x128_1x4x1_16x16x32", "matmul", "FP8"),
        ("f8_block_scale_mi350_x128", "matmul", "FP8"),
        ("void moe_q6_K<c10::BFloat16, true>", "moe", None),
        ("void moe_vec_q<c10::Half, 256, 8, block_iq3_xxs, 1>", "moe", None),
        ("void moe_wna16_gemm_kernel<__nv_bfloat16, 4, 8>", "moe", "INT4"),
        ("void moe_wna16_gemm_kernel<__nv_bfloat16, 8, 4>", "moe", "INT8"),
        ("moe_gemv_fused_gate_up_q4k_q8_1", "moe", "INT4"),
        ("void mul_mat_f_ids<__half2, 32, 8, 4>", "moe", "FP16"),
        ("mmvq_gguf_q4_k_bf16_plain_cuda1", "matmul", "INT4"),
        ("mmvq_gguf_q6_k_bf16_plain_cuda1", "matmul", None),
        ("void mul_mat_vec_q<(ggml_type)43, 1, false, false, false>", "matmul", "FP8"),
        ("void vllm::gptq::gemm_half_q_half_gptq_3bit_kernel<true, 1>", "matmul", None),
        ("vllm::gptq::gemm_half_q_half_alt_8bit_kernel", "matmul", "INT8"),
        ("reconstruct_exllama_4bit_kernel", "dequantize", "INT4"),
        ("void dequantize_4bit_u8_kernel<__half>", "dequantize", "INT4"),
        ("void dequantize_block_mxfp4<__half>", "dequantize", "FP4"),
        ("void per_token_group_quant_8bit_kernel<c10::BFloat16, signed char, false>", "quantize", "INT8"),
        (
            f"void {TE}::multi_cast_transpose_kernel<4, 8, true, float, __half, __nv_fp8_e4m3>",
            "quantize",
            "FP8",
        ),
        ("sm80_xmma_conv_fprop_smallk_i8f16_i32_f32_execute_kernel_trt", "conv", "INT8"),
        ("trt_volta_s884gemm_128x128_ldg8_relu_nn_v1", "matmul", "FP16"),
        ("gemm_fusion_dot_12", "matmul", None),
        ("void laplacian_kernel<double>(double*) [clone .kd]", "other", "FP64"),
    ],
)
def test_a_name_gives_the_kind_and_the_precision(name, kind, precision):
    assert (describe_kernel(name).kind, describe_kernel(name).precision) == (kind, precision)


LAYERS = {
    "attention": """
        _gqa_sparse_fwd_kernel _gqa_sparse_decode_kernel my_decode_attention _fwd_kernel
        _fwd_grouped_split_kernel batch_decode_paged_kv_kernel batch_prefill_ragged_kv_kernel
        _gemm_mha_v2_0x1f turbomind::attention_kernel<K>
        kernel_cutlass_kernel_flash_attncuteflash_fwd_sm100FlashAttentionForwardSm100_object_at__mask_0
        _ZN7ck_tile13FmhaFwdKernelINS_20GenericAttentionMaskILb0EEE masked_multihead_attention_kernel
        pa_kernel_func _fwd_kernel_alibi _fwd_kernel_unified flashinfer::BatchPODWithKVCacheTensorKernel
    """,
    "kv_cache": """
        vllm::concat_and_cache_ds_mla_kernel vllm::concat_and_cache_nvfp4_ds_mla_kernel _fill_kv_cache_kernel
        tir_kv_cache_transpose_append_kernel turbomind::ProcessKV_v2 _reshape_cache_per_token_head
    """,
    "rms_norm": """
        grouped_gemma_rmsnorm_kernel fuse_add_norm_decode_kernel RMSNormRotaryKernel rms_norm_mul_rope_f32
    """,
    "rope": f"""
        _rope_kernel_cached_thd_2c_gqa_fwd aiter::kn_entry_2c_sbhd_cached_indirect_inplace
        {TE}::fused_mla_kv_rope_mxfp8_kernel
    """,
    "collective": "userbuffers_fp16_sum_inplace_gpu_mc_ag<4> kuserbuffers_pushsend",
    "layer_norm": "fused_residual_forward_kernel5 SkipLayerNormKernel",
    "group_norm": "GroupNormNHWCScaleKernel ComputeFusedParamsCUDAKernel",
    "gelu": "gemma_gelu_mul _geglu_forward_kernel",
    "activation": "unary_gated_op_kernel act_mul_kernel",
    "embedding": "embed_tokens_kernel turbomind::embeddingLookupKernel encoder_forward_kernel3",
    "matmul": "__myl_FcNegExpAddDivMulMul_0x3a matvec_kernel linear_kernel lm_head_kernel",
    "conv": f"{TRT_CONV} sm50_xmma_convolution_depthwiseHMMA __myl_CorrMulLtSele_0x1",
    "max_pool": "sm50_xmma_pooling_coalescedC_NHWC_kMAX_3_False_execute_kernel_trt",
    "avg_pool": """
        sm50_xmma_pooling_fw_4d_FP32FP32NHWC_Average_FastDiv_CAlign sm72_xmma_pooling_IMMA_NCxHW32_gap
    """,
    "scan": "CausalConvDecodeKernel",
    "other": """
        fast_hadamard_transform_kernel qk_rope_hadamard_quant_kernel gemm_splitk_reduce
        gptq_marlin_repack_kernel reduce_1Block_kernel<cublasGemvTensor> fill<int>(AttentionParams)
        zero(kernel_conv_params) store_cache_checkpoints_kernel chunk_fwd_kernel_o
    """,
}
HELPERS = {
    "attention": """
        deep_gemm::sm90_fp8_paged_mqa_logits sm100_paged_mqa_logits vllm::topKPerRowDecode
        _indexer_norm_rope_kernel concat_mla_k_kernel concat_mla_absorb_q_kernel concat_and_cast_mha_k_kernel
        _sparse_attn_decode_reduce_kernel cutlass::device_kernel<Sm100FmhaMlaReductionKernel<T>>
        merge_state_inplace_kernel _reduce_split_kernel
        kernel_cutlass_kernel_flash_attncuteflash_fwd_combineFlashAttentionForwardCombine_object_at__0
        turbomind::attention::reduce_kernel<T> fused_attn::cu_seqlens_to_actual_seqlens build_attention_mask
        attn_output_gate_kernel gqa_repeat_kv topk_transform_prefill_ragged_kernel
    """,
    "scan": """
        _linear_attn_decode_kernel LinearAttentionDecodeKernel _fused_post_conv_kernel _bmm_chunk_fwd_kernel
        _fwd_diag_kernel _post_conv_gating_kernel
    """,
    "moe": """
        router_kernel moe::dev::finalize::finalizeKernel MoeGatherKernel mm_ids_helper get_group_gemm_starts
        vllm::moe::moeSoftmax<256,float> moeSigmoid<float,256> moe_weighted_reduction_f32
        ck_tile::kentry<2,ck_tile::MoeSortingKernel<P>> deepseek_v3_topk_kernel _topk_forward
        _fwd_kernel_ep_scatter_1 _fused_append_shared_experts_kernel _count_expert_num_tokens
        compute_problem_sizes post_reorder_triton_kernel_for_cutlass_moe moeOutputMemsetKernel
    """,
    "rms_norm": "rmsnorm_sumsq_kernel rmsnorm_mxfp8_rsigma_kernel",
    "other": "quantize_mmq_few_q8_1",
    "group_norm": "GroupNormNHWCSumKernel elementwise_kernel<GroupNormKernelImplInternal<T>>",
    "sampling": "argmax_partial_kernel _topk_topp_kernel flashinfer::TopKMaskLogitsKernel",
    "conv": """
        conv_depthwise2d_forward_kernel depthwise_3x3 volta_h884cudnn_128x128_ldg8_relu_exp_small_nhwc_tn_v1
        conv2d_reduce_split_k
    """,
}


@pytest.mark.parametrize(("names", "helper"), [(LAYERS, False), (HELPERS, True)])
def test_what_runs_beside_a_layer_is_not_counted_as_another(names, helper):
    expected = {name: (kind, helper) for kind, words in names.items() for name in words.split()}
    assert {
        name: (describe_kernel(name).kind, describe_kernel(name).rule.helper) for name in expected
    } == expected


@pytest.mark.parametrize(
    "name",
    ["fusedQKNormRopeKernel<128, false>", "_fused_qk_rmsnorm_rope_gate_kernel", "qknorm_rope_cache_kernel"],
)
def test_one_kernel_may_run_the_norms_of_q_and_k_and_the_rotation(name):
    kernel = describe_kernel(name)
    assert (kernel.kind, kernel.rule.calls, kernel.also) == ("rms_norm", 2, ("rope", "qk_norm"))


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("__myl_CastMulMeanAddSqrtDivMulCastMul_0xfc", ("rms_norm",)),
        ("__myl_AddCasMeaSubMulMeaAddSqrDivMulCasMulAdd_0x2", ("layer_norm",)),
        ("__myl_DivCastErfCastAddMul_0x2", ("gelu",)),
        ("__myl_NegExpAddDivMul_0x2", ("silu",)),
        ("input_reduce_fusion_3", ()),
        ("loop_rsqrt_fusion_1", ()),
        ("loop_negate_fusion", ()),
    ],
)
def test_a_compiler_s_kernel_cites_the_layers_that_it_fused(name, kinds):
    assert (describe_kernel(name).kind, describe_kernel(name).also) == ("fused", kinds)


@pytest.mark.parametrize(
    ("name", "kind", "also"),
    [
        (f"{TE}::gated_act_kernel<16, true, float, &(float {TE}::silu<float, float>(float))>", "silu", ()),
        (f"{TE}::dgated_act_kernel<16, true, float, &(float {TE}::silu<float, float>(float))>", "other", ()),
        (f"{TE}::cast_fp8_gated_kernel<true, E, &(float {TE}::silu<float, float>(float))>", "other", ()),
        (f"quantize_gated_mxfp8_kernel<false, E, &(float {TE}::gelu<float>(float))>", "quantize", ("gelu",)),
        (
            "vllm::act_and_mul_quant_kernel<float, &(float vllm::silu_kernel<float>(T))>",
            "quantize",
            ("silu",),
        ),
        ("_fused_rms_fp8_group_quant_kernel", "quantize", ("rms_norm",)),
        ("device_kernel<Sm100FmhaMlaKernelTmaWarpspecialized<T>>", "attention", ("kv_cache", "latent")),
    ],
)
def test_a_kernel_shows_the_layers_that_it_runs_and_no_others(name, kind, also):
    assert (describe_kernel(name).kind, describe_kernel(name).also) == (kind, also)


@pytest.mark.parametrize(
    ("unpacking", "weights"), [("q4_K", {"INT4": 1}), ("q6_K", {}), ("q8_0", {"FP16": 1})]
)
def test_weights_that_are_unpacked_for_cublas_do_not_take_its_format(unpacking, weights):
    names = (f"void dequantize_block_{unpacking}<__half>", "ampere_h16816gemm_128x128_ldg8_tn")
    calls = 64 if unpacking == "q8_0" else 224
    uses = dict(zip(names, (KernelUse(calls, 10.0), KernelUse(224, 90.0)), strict=True))
    assert read_formats(uses, {}, current_layouts(), 32, 32).weights == weights


def test_a_transposed_convolution_in_tensorrt_is_no_gradient():
    assert not describe_kernel(TRT_CONV.replace("fprop", "dgrad")).backward
    assert describe_kernel("sm80_xmma_dgrad_implicit_gemm_f16f16_execute_kernel__5x_cudnn").backward


@pytest.mark.parametrize(
    "calls",
    [
        {"aten::_slow_conv2d_forward": 20},
        {"aten::thnn_conv2d": 20},
        {"aten::thnn_conv2d": 17, "aten::_slow_conv2d_forward": 17, "aten::mkldnn_convolution": 3},
        {"aten::slow_conv_dilated2d": 20, "aten::_slow_conv2d_backward": 20},
        {"aten::convolution": 20, "aten::_slow_conv2d_forward": 500},
    ],
)
def test_torch_s_own_convolutions_count_where_a_table_lists_nothing_around_them(calls):
    assert tally_ops(calls, current_layouts()).counted("conv") == 20


@pytest.mark.parametrize(
    ("launch", "sizes"),
    [
        (Launch("void vllm::moe::topkGatingSoftmax<8, 32, 4, 16, 32,..."), {"experts": (32, 32)}),
        (Launch("void vllm::moe::topkGatingSoftmax<8, 3..."), {}),
        (Launch("void topkGatingSoftmax<__nv_bfloat16, (int)8, (int)128, (int)4>"), {"experts": (128, 128)}),
        (Launch("void topk_moe_cuda<(int)64, (bool)1>"), {"experts": (64, 64)}),
        (Launch("fusedQKNormRopeKernel<c10::BFloat16, float, 64, true>"), {"head_dim": (64, 64)}),
        (Launch("kernel_unified_attention", (5, 8, 16)), {"kv_heads": (8, 8)}),
        (Launch("kernel_unified_attention_2d", (300, 8)), {"kv_heads": (8, 8)}),
        (Launch("kernel_unified_attention_2d", (8, 300)), {"kv_heads": (8, 8)}),
        (Launch("kernel_unified_attention_2d", (8, 33)), {"kv_heads": (8, 33)}),
        (Launch("kernel_unified_attention_2d", (33, 8)), {"kv_heads": (8, 33)}),
        (Launch("_kernel_unified_attention_sparse_mla_2d", (16, 1)), {}),
        (Launch("_ZN5aiter20topksoftmax_12x256x8E"), {"experts": (256, 256)}),
        (
            Launch(
                "paged_attention_ll4mi_QKV_mfma16_kernel<__hip_bfloat16, __hip_bfloat16, "
                "(vllm::Fp8KVCacheDataType)0, __hip_bfloat16, 16, 128, 256, false, 4>"
            ),
            {"head_dim": (128, 128), "group": (4, 4)},
        ),
        (
            Launch("_ZN5aiter24add_rmsnorm_quant_kernelIDF16bDF16bLi256ELi16ELb1E"),
            {"norm_width": (2049, 4096)},
        ),
        (Launch("aiter::add_rmsnorm_quant_kernel<T, T, 256, 24, true>"), {"norm_width": (3073, 6144)}),
        (Launch("_ZN5aiter24add_rmsnorm_quant_kernelIDF16bDF16bLi64ELi8ELb1E"), {}),
        (
            Launch(CK_NORM.format("One")),
            {"norm_width": (2049, 4096)},
        ),
        (Launch(CK_NORM.format("Two")), {}),
        (Launch(f"{TE}::rmsnorm_fwd_tuned_kernel<layer_norm::{TE_TRAITS}>"), {"norm_width": (5120, 5120)}),
        (Launch(f"{TE}::normalization::ln_fwd_tuned_kernel<{TE_TRAITS}>"), {"norm_width": (5120, 5120)}),
        (Launch(f"{TE}::normalization::ln_fwd_general_kernel<{TE_TRAITS}>"), {}),
        (Launch("fmhaSm100fKernel_QkvE4m3OBfloat16H64PagedKvCausalP64VarSeq"), {"head_dim": (64, 64)}),
        (Launch("fmhaSm100fKernel_QkvE4m3OBfloat16HQk576HV512PagedKvDenseP64"), {}),
        (
            Launch(
                "BatchDecodeWithPagedKVCacheKernel<(flashinfer::PosEncodingMode)0, 2u, 1u, 8u, 16u, 7u, 1u>"
            ),
            {"head_dim": (128, 128), "group": (7, 7)},
        ),
        (
            Launch("BatchPrefillWithPagedKVCacheKernel<KernelTraits<(MaskMode)1, 16u, 1u, 2u, 4u, 4u, 1u>>"),
            {"head_dim": (64, 64)},
        ),
        (
            Launch("kernel_FusedAddRMSNormKernel_object_at__tensorptrbf16gmemalign128o512051201_0"),
            {"norm_width": (5120, 5120)},
        ),
        (Launch(GEMV, (4000, 1, 1)), {"outputs": (31993, 32000)}),
        (Launch(GEMV, (63, 1, 32)), {}),
        (
            Launch("internal::gemvx::kernel<int, int, T, T, T, float, false, true, true>", (250,), (32, 4)),
            {"outputs": (997, 1000)},
        ),
        (
            Launch("mul_mat_vec_q<(ggml_type)2, 1, false, true>", (8000,), (32, 4)),
            {"outputs": (31997, 32000)},
        ),
        (Launch("mul_mat_vec_q<(ggml_type)2, 1, true, false>", (8000,), (32, 4)), {"outputs": (8000, 8000)}),
        (Launch(MMVQ, (32064,), (32, 4)), {"outputs": (32064, 128256)}),
        (Launch(MMVQ, (128256,), (32, 4)), {"outputs": (128256, 128256)}),
        (Launch("mul_mat_vec_q<(ggml_type)2, 1, fal...", (8000,), (32, 4)), {}),
        (Launch("mul_mat_vec_q<(ggml_type)2, 4>", (8000,), (32, 4)), {}),
        (Launch(ADD.format(8), (10,), (128,)), {"elements": (9217, 10240)}),
        (Launch(ADD.format(8), (10,), (256,)), {"elements": (18433, 40960)}),
        (Launch(ADD.format(4), (10,), (256,)), {"elements": (9217, 40960)}),
        (Launch("store_kvcache<(long)2048, (int)4>"), {"kv_bytes": (2048, 2048)}),
        (
            Launch("sm90_fp8_gemm_1d2d_impl<0u, 4096u, 7168u, 1u>"),
            {"outputs": (4096,) * 2, "inputs": (7168,) * 2},
        ),
        (Launch("ampere_bf16_s16816gemm_bf16_64x128_tn", (45, 1, 1)), {"outputs": (2817, 2880)}),
        (Launch("BatchDecodeWithPagedKVCacheKernel", (9, 8), (16, 4)), {"kv_heads": (8, 8), "group": (4, 4)}),
        (Launch("BatchDecodeWithPagedKVCacheKernel"), {}),
        (
            Launch("FusedAddRMSNormKernel<8u>", (3,), (512,), 16448),
            {"rows": (3, 3), "norm_width": (4080, 4112)},
        ),
        (Launch("flash_fwd_kernel<Traits>", (1, 5, 8)), {"some_heads": (8, 8)}),
        (Launch("cudnn::bn_bw_1C11_singleread<float>", (64,)), {}),
    ],
)
def test_a_launch_gives_the_sizes_that_it_holds_and_no_others(launch, sizes):
    assert launch_sizes(launch) == sizes


def test_every_formula_uses_only_what_its_rule_reads():
    table = kernels._table()
    for reading in (*table.kernels, *table.elementwise):
        values = dict.fromkeys((*GIVEN, *re.compile(reading.reads).groupindex), 2048)
        ends = [end for each in reading.sizes.values() for end in ([each] if isinstance(each, str) else each)]
        assert None not in [evaluate(end, values) for end in ends], reading


PATTERNS = [
    *(rule.match for rule in kernels._table().kernels),
    *(words for _, words in (*kernels._table().precisions, *kernels._table().fused_words)),
]
INDEXED = Patterns(PATTERNS)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.data())
def test_the_check_for_a_pattern_s_literals_loses_no_match(data):
    pattern = data.draw(st.sampled_from(PATTERNS))
    name = data.draw(st.from_regex(pattern, alphabet=st.characters(codec="ascii")))
    assert list(INDEXED.found_in(name)) == [n for n, each in enumerate(PATTERNS) if re.search(each, name)]


def test_names_that_differ_only_in_their_numbers_are_told_apart():
    patterns = Patterns(["fp16|bf16", "fp32", "_i8_"])
    names = ["gemm_fp16_i4_", "gemm_fp32_i8_", "gemm_fp64_i4_"]
    assert [list(patterns.found_in(name)) for name in names] == [[0], [1, 2], []]


def test_a_name_is_tried_against_few_patterns():
    compiled.cache_clear()
    assert list(INDEXED.found_in("stencil_7")) == []
    assert compiled.cache_info().currsize < len(PATTERNS) / 20


def test_a_formula_is_arithmetic_alone():
    with pytest.raises(ValueError, match="not a formula"):
        evaluate("len(x)", {"x": 1})
